# Inverted pendulum with a weak motor, on SO(3): 6 states
kind: pendulum
n: 3
