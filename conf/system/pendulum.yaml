# Inverted pendulum with a weak motor, on SO(n) for any system.n
kind: pendulum
