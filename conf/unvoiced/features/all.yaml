# All three of the 2012 paper's kinds: 125 features.
names: [pitch, gfcc, ams]
