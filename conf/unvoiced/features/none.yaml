# None of the built-in features, for a model that has only features.custom.
names: []
