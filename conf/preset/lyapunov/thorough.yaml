# About ten minutes
method:
  default: {steps: 8000, forecast: 1.8, trials: 7}
paper: {steps: 20000}
