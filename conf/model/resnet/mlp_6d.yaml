# An MLP that ends in Gram–Schmidt on two columns, for SO(3)
kind: mlp
head: 6d
