# A first look, in seconds
angles: 6
samples: 50
