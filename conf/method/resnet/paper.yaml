# The paper's SGD: rate 10, momentum 0.9, 8,000 epochs
kind: paper
