# What a launcher sees of a sweep. Its jobs are stored before they start, so each is only a name.
defaults:
  - override hydra/hydra_logging: none
  - override hydra/job_logging: none
  - _self_
job: null
hydra:
  output_subdir: null
  job:
    name: so-lyap
  sweep:
    dir: .launcher
    subdir: ""
