"""Run a model over many files, into an output folder that can be resumed."""
