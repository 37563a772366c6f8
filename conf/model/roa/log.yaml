# V on the paper's Log chart, which ends at the half turn
kind: log
