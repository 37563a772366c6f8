# A first look, in seconds
method:
  default: {budget: 0.1, examples: 10000}
paper: {steps: 500}
audit: {starts: 8000, samples: 10000}
