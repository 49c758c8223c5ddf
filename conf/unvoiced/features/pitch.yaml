# The six pitch-based features with their time and channel deltas.
names: [pitch]
