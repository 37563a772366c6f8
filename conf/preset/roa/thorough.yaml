# About ten minutes, for the largest region
method:
  default: {budget: 3.5}
  paper: {steps: 35000}
  quadratic: {steps: 5000}
audit: {starts: 200000}
