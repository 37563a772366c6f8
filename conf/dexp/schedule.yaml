# The paper's: the series at first, then the block exponential
kind: dexp
mode: schedule
