"""The built-in choices, one YAML file each."""
