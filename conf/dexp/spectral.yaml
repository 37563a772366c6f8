# By diagonalisation: exact, O(n³)
kind: dexp
mode: spectral
