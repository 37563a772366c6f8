# Your own f(R, x): set system.dynamics, system.n and system.bounds
kind: custom
