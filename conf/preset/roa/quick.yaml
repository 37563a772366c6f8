# A first look, in seconds: a smaller region, and a lighter audit
method:
  default: {steps: 200, examples: 5000, forecast: 0.5, trials: 1}
  paper: {steps: 500}
  quadratic: {steps: 400}
baseline: {steps: 200}
audit: {starts: 3000, steps: 40, samples: 10000}
