"""A recogniser for the other scripts. It needs ``pip install ".[experiments]"``."""

from collections.abc import Callable

import torch
from torch import Tensor

from cochsep.auditory.frames import SAMPLE_RATE

MODEL = "facebook/wav2vec2-base-960h"


def load_reader(*, bfloat16: bool = False) -> Callable[[Tensor], str]:
    """Give a function that reads a recording, without a language model."""
    from transformers import AutoModelForCTC, AutoProcessor

    processor = AutoProcessor.from_pretrained(MODEL)
    model = AutoModelForCTC.from_pretrained(MODEL).eval()

    @torch.no_grad()
    @torch.autocast("cpu", enabled=bfloat16)
    def read(waveform: Tensor) -> str:
        inputs = processor(waveform.numpy(), sampling_rate=SAMPLE_RATE, return_tensors="pt")
        return processor.decode(model(**inputs).logits[0].argmax(-1))

    return read
