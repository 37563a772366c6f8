# The classical ResNet, projected onto the manifold
kind: classical
projected: true
