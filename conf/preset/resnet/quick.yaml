# A rough fit in seconds
method:
  default: {steps: 20}
  paper: {epochs: 500}
