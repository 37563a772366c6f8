# Van der Pol's oscillator in reversed time, with mu = 3
kind: van_der_pol
mu: 3
angle_limits: [-3, 3]
bounds: [[-6, 6]]
