"""Rigorous proofs of regions: bounds on the stored graphs, and branch and bound over them."""
