# V on the group, with no chart, so a region may pass through half turns
kind: group
