# The swing equation of two generators, on SO(2) × R
kind: two_machine
