# A system with dynamics of your own. Paths are relative to this file.
dynamics: "custom.py:f"

# The attitude is in SO(n): 3 for a body in space, 2 for a single angle.
n: 3

# A [low, high] for each entry of x, in your own units. A state that leaves them has failed.
bounds: [[-1, 1], [-1, 1], [-1, 1]]

# Optional:
# constraint: "custom.py:g"  # g(R, x) <= 0 must hold for all time
# target_rotvec: [0, 0, 0]  # the attitude that f holds, as axis times angle in radians
# target_x: [0.1]  # where the extra states settle, if f has any
# angle_limits: [-2, 2]  # in radians, for n = 2
