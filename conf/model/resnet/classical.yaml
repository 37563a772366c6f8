# The classical ResNet on the flattened state, which leaves the manifold
kind: classical
