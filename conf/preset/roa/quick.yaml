# A first look, in seconds: a smaller region, and a lighter audit
method:
  default: {budget: 0.1, examples: 10000}
  paper: {steps: 500}
  quadratic: {steps: 400}
baseline: {steps: 200}
audit: {starts: 8000, samples: 10000}
