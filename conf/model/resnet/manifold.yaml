# The paper's ResNet, whose layers stay on the manifold
kind: manifold
