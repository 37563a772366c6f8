# The ResNet paper's four panels with both optimisers, and further baselines
kind: resnets
