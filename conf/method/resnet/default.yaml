# Levenberg–Marquardt, with a validation split
kind: default
