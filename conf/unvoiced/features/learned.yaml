# The network's description of each unit and its frame.
names: [learned]
