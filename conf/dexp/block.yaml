# The block exponential: exact, O(n⁵)
kind: dexp
mode: block
