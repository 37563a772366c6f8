# Quadrotor under saturated PID control: 9 states
kind: rigid_body
inertia: [0.02, 0.02, 0.04]
kR: [1.5, 1.5, 0.8]
kx: [0.35, 0.35, 0.15]
kI: 0.2
u_max: [1, 1, 0.3]
bounds: [[-6, 6], [-6, 6], [-6, 6], [-2, 2], [-2, 2], [-2, 2]]
