"""``cochsep demo``."""

import json

import torch

from cochsep.auditory.frames import SAMPLE_RATE
from cochsep.cli.schemas import DemoJob
from cochsep.data.audio import read_speech, write_audio
from cochsep.data.mixing import mix
from cochsep.data.storage import write_json
from cochsep.scoring.tables import print_scores
from cochsep.separator import Separator
from cochsep.tasks.files import draw_result, write_result
from cochsep.tasks.model_folder import PRETRAINED
from cochsep.tasks.unvoiced.scoring import Guess, Scorer, Truth, summarise
from cochsep.tasks.unvoiced.target import ideal_unvoiced_mask

CLIPS = PRETRAINED / "demo"


def run(job: DemoJob) -> None:
    """Mix the two bundled clips, separate them, and score the result."""
    separator = Separator.load(job.task, device=job.device)
    bank = separator.model.bank
    mixture = mix(read_speech(CLIPS / "talker1.flac"), read_speech(CLIPS / "talker2.flac"))
    result = separator(mixture.waveform, SAMPLE_RATE)

    # Praat's pitch is stored with the clips, so that the demo needs no GPL extra.
    pitch_hz = torch.tensor(
        json.loads((CLIPS / "pitch_hz.json").read_bytes()), device=separator.device
    )
    energy = bank.cochleagram(mixture.sources.to(separator.device))
    truth = Truth(pitch_hz, ideal_unvoiced_mask(energy, pitch_hz))
    guess = Guess(result.masks["unvoiced"], result.sources["unvoiced"], result.pitch_hz)
    summary = summarise([Scorer(bank)("demo", mixture, truth, guess)])

    write_audio(job.output / "mixture.wav", mixture.waveform, SAMPLE_RATE)
    files = write_result(job.output, result, SAMPLE_RATE, separator.card["id"])
    files.append(draw_result(job.output, separator, mixture.waveform, SAMPLE_RATE, result))
    write_json(job.output / "scores.json", summary)
    print_scores(summary, "Two synthetic voices, mixed at 0 dB")
    print(f"Wrote to {job.output}: mixture.wav, {', '.join(files)}, scores.json")
