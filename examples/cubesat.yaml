# A 3U CubeSat with a 1 mN·m reaction wheel on each axis. No code is needed.
# Each gain or limit is one number, or a list with one for each body axis.
kind: rigid_body
inertia: [0.035, 0.032, 0.007]  # kg·m²: the principal moments, or a 3 × 3 matrix
kR: 1.0e-3  # N·m per radian of attitude error
kx: 6.0e-3  # N·m per rad/s
u_max: 1.0e-3  # N·m
saturation: clip  # or tanh, which is smooth
feedback: geometric  # sin(angle) times the axis; or quaternion, 2 sin(angle/2) times it
bounds: [[-0.2, 0.2], [-0.2, 0.2], [-0.2, 0.2]]  # rad/s: rates that must never be passed

# Optional:
# kI: 1.0e-5  # integral gain; adds a state for each axis
# lag: 0.2  # the wheels' time constant in seconds; adds a state for each axis
# bias: [1.0e-5, 0, 0]  # a constant disturbance, N·m
