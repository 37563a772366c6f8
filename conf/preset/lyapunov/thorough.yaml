# About ten minutes
method:
  default: {steps: 24000}
paper: {steps: 20000}
