# Each unit's 31 GFCCs from the frame's power spectrum, with their nine-frame deltas.
names: [spectral_gfcc]
