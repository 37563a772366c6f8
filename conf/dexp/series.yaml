# The Bernoulli series: cheap, and inexact at large angles
kind: dexp
mode: series
