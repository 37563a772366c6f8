# More steps, and more patience with the validation loss
method:
  default: {steps: 1500, patience: 300}
