# The Lyapunov paper's figure, with its recipe beside ours and the true region
defaults:
  - /system: pendulum_so2
  - /method/roa@method: default
  - /dexp: schedule
  - _self_
kind: lyapunov
