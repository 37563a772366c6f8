# Learn a Lyapunov function on SO(n), and audit its region of attraction (the default)
defaults:
  - /system: pendulum_so3
  - /method/roa@method: default
  - /model/roa@model: group
  - /dexp: null
  - _self_
kind: roa
