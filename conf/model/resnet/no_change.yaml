# Predicts its input
kind: no_change
