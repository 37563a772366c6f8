"""Worked systems in SI units, which `so-lyap new` copies."""
