"""The outer and middle ear's weighting of frequencies."""

import torch
from torch import Tensor

# Loudness of a 60 dB tone after BS 3383, relative to 1 kHz.
_WEIGHT_DB = {
    **{50: -26.3, 63: -19.6, 80: -13.5, 100: -8.8, 125: -4.9, 160: -1.6, 200: 0.9, 250: 2.7},
    **{315: 3.9, 400: 4.2, 500: 3.9, 630: 3.0, 800: 1.6, 1000: 0.0, 1250: -0.1, 1600: 0.5},
    **{2000: 2.3, 2500: 5.2, 3150: 8.0, 4000: 8.7, 5000: 5.8, 6300: -1.0, 8000: -7.0},
}


def middle_ear_gain(center_hz: Tensor) -> Tensor:
    """Give the amplitude gain at each frequency, holding the end values outside 50 to 8000 Hz."""
    hz, db = torch.tensor([*zip(*_WEIGHT_DB.items(), strict=True)]).to(center_hz)
    above = torch.searchsorted(hz, center_hz).clamp(1, len(hz) - 1)
    fraction = ((center_hz - hz[above - 1]) / (hz[above] - hz[above - 1])).clamp(0, 1)
    gain: Tensor = 10 ** (db[above - 1].lerp(db[above], fraction) / 20)
    return gain
