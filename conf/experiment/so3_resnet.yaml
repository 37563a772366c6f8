# Learn a map of SO(3): the paper's task, or your own with data.path=FILE
defaults:
  - /method/resnet@method: default
  - /model/resnet@model: manifold
  - _self_
kind: resnet
manifold: rotations
