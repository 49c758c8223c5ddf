"""The command line: one thin module per verb, and the only place that knows Hydra."""
