# Five seeds
seeds: 5
