# About ten minutes, for the largest region
method:
  default: {steps: 8000, forecast: 1.8, trials: 7}
  paper: {steps: 35000}
  quadratic: {steps: 5000}
audit: {starts: 60000}
