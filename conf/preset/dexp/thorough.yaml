# More angles, more rotations and every n
sizes: [2, 3, 4, 5, 6, 7, 8, 9, 10]
angles: 24
samples: 2000
