# The keys that every experiment has. The rest come from experiment/ and the groups it names.
seed: 0
device: auto
