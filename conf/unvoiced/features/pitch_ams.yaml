# 6F+AMS_DD: 18 pitch-based features and 45 AMS features.
names: [pitch, ams]
