"""What a model has heard in training, so that it is not tested on that."""
