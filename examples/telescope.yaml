# A space telescope with a 30° keep-out cone around the Sun.
dynamics: "telescope.py:f"
constraint: "telescope.py:g"
n: 3
bounds: [[-0.03, 0.03], [-0.03, 0.03], [-0.03, 0.03]]  # rad/s
