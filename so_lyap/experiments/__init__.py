"""The registry, typed configs, and a short recipe for each kind of experiment."""
