# Inverted pendulum with a weak motor, on SO(4): 12 states
kind: pendulum
n: 4
