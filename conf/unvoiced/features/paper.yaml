# The 2012 paper's proposed set: 18 pitch-based features and 62 GFCC features.
names: [pitch, gfcc]
