# Inverted pendulum with a weak motor, on SO(2): 2 states
kind: pendulum
n: 2
