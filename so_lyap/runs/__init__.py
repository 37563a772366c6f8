"""The run folder, and what each kind of run stores in it."""
