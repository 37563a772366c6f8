# About ten minutes
method:
  default: {budget: 3.5}
paper: {steps: 20000}
