"""``cochsep demo``."""

import json
from typing import Any

import torch

from cochsep.auditory.frames import SAMPLE_RATE
from cochsep.cli.schemas.demo import DemoJob
from cochsep.corpora.mixing import Mixture, mix
from cochsep.corpora.noises import synthetic_noises
from cochsep.corpora.noisy import Utterance
from cochsep.datasets import draw_result, write_result
from cochsep.formats.audio import read_speech, write_audio
from cochsep.formats.labels import stops_of
from cochsep.scoring.tables import PRINTERS
from cochsep.separator import Separation, Separator
from cochsep.store.files import protect_scores, write_scores_json
from cochsep.store.model_folder import PRETRAINED
from cochsep.tasks.stops import scoring as stops
from cochsep.tasks.stops.evaluation import guess_of
from cochsep.tasks.talkers import scoring as talkers
from cochsep.tasks.talkers.evaluation import tracks_of
from cochsep.tasks.unvoiced import scoring as unvoiced
from cochsep.tasks.unvoiced.target import ideal_unvoiced_mask

CLIPS = PRETRAINED / "demo"

_Outcome = tuple[Mixture, Separation, dict[str, Any]]


def _two_voices() -> Mixture:
    return mix(read_speech(CLIPS / "talker1.flac"), read_speech(CLIPS / "talker2.flac"))


def _talkers(separator: Separator, seed: int) -> _Outcome:
    mixture = _two_voices()
    result = separator(mixture.waveform, SAMPLE_RATE)
    score = talkers.Scorer(separator.model.bank)("demo", "unknown", mixture, tracks_of(result))
    return mixture, result, talkers.summarise([score])


def _unvoiced(separator: Separator, seed: int) -> _Outcome:
    bank, device, mixture = separator.model.bank, separator.device, _two_voices()
    result = separator(mixture.waveform, SAMPLE_RATE)
    # Praat's pitch is stored with the clips, so that the demo needs no GPL extra.
    pitch_hz = torch.tensor(json.loads((CLIPS / "pitch_hz.json").read_bytes()), device=device)
    truth = unvoiced.Truth(
        pitch_hz, ideal_unvoiced_mask(bank.cochleagram(mixture.sources.to(device)), pitch_hz)
    )
    guess = unvoiced.Guess(result.masks["unvoiced"], result.sources["unvoiced"], result.pitch_hz)
    summary = unvoiced.summarise([unvoiced.Scorer(bank)("demo", mixture, truth, guess)])
    return mixture, result, summary


def _stops(separator: Separator, seed: int) -> _Outcome:
    speech, phones = Utterance("demo", CLIPS / "talker1.flac", CLIPS / "talker1.phn").read()
    mixture = mix(speech, synthetic_noises(seed)["pink"])
    result = separator(mixture.waveform, SAMPLE_RATE)
    scorer = stops.Scorer(separator.model.bank)
    summary = stops.summarise(
        [scorer("demo", scorer.truth(mixture, stops_of(phones)), guess_of(result))]
    )
    return mixture, result, summary


_DEMOS = {
    "unvoiced": (_unvoiced, "Two synthetic voices, mixed at 0 dB"),
    "stops": (_stops, "A synthetic voice in pink noise, against model-labelled stops"),
    "talkers": (_talkers, "Two synthetic voices, mixed at 0 dB"),
}


def run(job: DemoJob) -> None:
    """Make a mixture from the bundled clips, separate it, and score the result."""
    protect_scores(job.output, None, "Choose another output.")
    separator = Separator.load(job.task, device=job.device)
    separate_and_score, title = _DEMOS[job.task]
    mixture, result, summary = separate_and_score(separator, job.seed)
    PRINTERS[job.task](summary, title)
    write_audio(job.output / "mixture.wav", mixture.waveform, SAMPLE_RATE)
    files = write_result(job.output, result, SAMPLE_RATE, separator.card["id"])
    files.append(draw_result(job.output, separator, mixture.waveform, SAMPLE_RATE, result))
    write_scores_json(job.output, summary)
    print(f"Wrote to {job.output}: mixture.wav, {', '.join(files)}, scores.json")
