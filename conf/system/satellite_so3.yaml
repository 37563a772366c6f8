# Satellite under saturated PD control: 6 states
kind: rigid_body
inertia: [0.6, 1, 1.4]
kR: 1
kx: 1.5
u_max: 0.3
bounds: [[-1, 1], [-1, 1], [-1, 1]]
