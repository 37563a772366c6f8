# Adversarial training for the largest region that survives the audit
kind: default
