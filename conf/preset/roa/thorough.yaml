# About ten minutes, for the largest region
method:
  default: {steps: 45000}
  paper: {steps: 35000}
  quadratic: {steps: 5000}
audit: {starts: 200000}
