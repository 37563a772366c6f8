# One seed and short fits
seeds: 1
steps: 15
epochs: 500
samples: [100]
repeats: 10
