# Each unit's 31 GFCCs with their nine-frame deltas.
names: [gfcc]
