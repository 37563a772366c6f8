# The attitude loop of a 500 g quadrotor, whose rotors give much less torque in yaw.
kind: rigid_body
inertia: [2.3e-3, 2.5e-3, 4.2e-3]  # kg·m²
kR: [0.25, 0.25, 0.06]  # N·m per radian of attitude error
kx: [0.04, 0.04, 0.025]  # N·m per rad/s
u_max: [0.35, 0.35, 0.08]  # N·m
saturation: clip
feedback: quaternion  # jumps at a half turn, which therefore counts as a limit
bounds: [[-15, 15], [-15, 15], [-6, 6]]  # rad/s
