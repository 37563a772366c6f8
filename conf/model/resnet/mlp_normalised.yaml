# An MLP that ends in a unit vector or a unit quaternion
kind: mlp
head: normalised
