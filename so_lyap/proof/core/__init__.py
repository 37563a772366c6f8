"""The trusted core. A fault outside this folder can slow a proof or stop it, but not falsify it."""
