# The quadratic V with the largest region, as a baseline
kind: quadratic
