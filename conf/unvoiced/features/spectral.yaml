# The proposed set with spectral GFCCs in place of the exact ones: for cheap sweeps.
names: [pitch, spectral_gfcc]
