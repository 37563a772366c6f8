# An MLP that ends in the nearest rotation, for SO(n)
kind: mlp
head: svd
