# A first look, in seconds
method:
  default: {steps: 200, examples: 5000, forecast: 0.6, trials: 1}
paper: {steps: 500}
audit: {starts: 3000, steps: 40, samples: 10000}
