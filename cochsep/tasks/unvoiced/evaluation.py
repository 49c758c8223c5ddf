"""Score a model, or another system's files, on a set of mixtures."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import torch
from torch import Tensor

from cochsep.auditory.frames import HOP_SAMPLES, SAMPLE_RATE, frame_count
from cochsep.auditory.gammatone import GammatoneBank
from cochsep.auditory.masks import ideal_binary_mask
from cochsep.data.audio import read_speech
from cochsep.data.mixing import Mixture, MixturePlan
from cochsep.data.premixed import files_by_id
from cochsep.data.storage import write_csv, write_json
from cochsep.errors import CorpusError
from cochsep.progress import progress
from cochsep.separator import Separator
from cochsep.tasks.unvoiced.scoring import (
    Guess,
    MixtureScore,
    Scorer,
    as_row,
    channel_counts,
    find_truth,
    summarise,
)

SCORES_FORMAT_VERSION = 1
_MIXTURES_AT_ONCE = 20


def score_model(
    separator: Separator, plans: Sequence[MixturePlan], *, reference_pitch: bool = False
) -> list[MixtureScore]:
    """Separate and score each mixture, with the model's own pitch unless asked for Praat's."""
    scorer = Scorer(separator.model.bank)

    def scores() -> Iterator[MixtureScore]:
        for first in range(0, len(plans), _MIXTURES_AT_ONCE):
            group = plans[first : first + _MIXTURES_AT_ONCE]
            mixtures = [plan.load() for plan in group]
            truths = [find_truth(scorer.bank, mixture.sources) for mixture in mixtures]
            given = [truth.pitch_hz for truth in truths] if reference_pitch else None
            results = separator.each([m.waveform for m in mixtures], SAMPLE_RATE, pitch_hz=given)
            for plan, mixture, truth, result in zip(group, mixtures, truths, results, strict=True):
                guess = Guess(result.masks["unvoiced"], result.sources["unvoiced"], result.pitch_hz)
                yield scorer(plan.id, mixture, truth, guess)

    return list(progress(scores(), "Scoring", len(plans)))


def score_estimates(
    folder: Path, plans: Sequence[MixturePlan], bank: GammatoneBank
) -> list[MixtureScore]:
    """Score files laid out as ``<id>/unvoiced.wav``, ``unvoiced/<id>.wav`` or ``<id>.wav``.

    ``<id>/analysis.npz`` supplies the mask and the pitch. Without it, the mask is 1 where the
    estimate has more energy than the rest of the mixture.
    """
    files, scorer = files_by_id(folder), Scorer(bank)
    located = []
    for plan in plans:
        names = (f"{plan.id}/unvoiced", f"unvoiced/{plan.id}", plan.id)
        audio = next((files[name] for name in names if name in files), None)
        analysis = folder / plan.id / "analysis.npz"
        if audio is None and not analysis.exists():
            raise CorpusError(f"{folder}: has no estimate for mixture {plan.id}.")
        located.append((plan, audio, analysis))
    scores = []
    for plan, audio, analysis in progress(located, "Scoring"):
        mixture = plan.load()
        waveform = None if audio is None else _read_estimate(audio, mixture)
        if waveform is None or analysis.exists():
            guess = _read_analysis(analysis, bank, mixture)._replace(waveform=waveform)
        else:
            parts = torch.stack([waveform, mixture.waveform - waveform]).to(bank.taps.device)
            guess = Guess(ideal_binary_mask(*bank.cochleagram(parts)), waveform)
        scores.append(scorer(plan.id, mixture, find_truth(bank, mixture.sources), guess))
    return scores


def _read_estimate(path: Path, mixture: Mixture) -> Tensor:
    waveform = read_speech(path)
    missing = len(mixture.waveform) - len(waveform)
    if abs(missing) > HOP_SAMPLES:  # Resamplers round lengths differently.
        raise CorpusError(
            f"{path}: is not as long as its mixture ({-missing:+} samples at 16 kHz)."
        )
    return torch.nn.functional.pad(waveform, (0, missing))


def _read_analysis(path: Path, bank: GammatoneBank, mixture: Mixture) -> Guess:
    try:
        with np.load(path) as stored:
            names = ("pitch_hz", "center_hz_unvoiced")
            mask = torch.tensor(stored["mask_unvoiced"], dtype=torch.float32)
            pitch_hz, center_hz = (
                torch.tensor(stored[n]).float() if n in stored else None for n in names
            )
    except (ValueError, KeyError, TypeError, EOFError, BadZipFile) as error:
        raise CorpusError(f"{path}: is damaged, or has no mask_unvoiced ({error}).") from error
    shape = (len(bank.center_hz), frame_count(len(mixture.waveform)))
    if mask.shape != shape or not ((mask >= 0) & (mask <= 1)).all():
        raise CorpusError(
            f"{path}: mask_unvoiced must have the shape {shape} and values from 0 to 1."
        )
    expected_hz = bank.center_hz.float().cpu()
    if center_hz is not None and not (
        center_hz.shape == shape[:1] and center_hz.allclose(expected_hz, 1e-3)
    ):
        raise CorpusError(
            f"{path}: its channels are not the 128 from 50 to 8000 Hz that are scored."
        )
    if pitch_hz is not None and pitch_hz.shape != (2, shape[1]):
        raise CorpusError(f"{path}: pitch_hz must have the shape {(2, shape[1])}.")
    return Guess(mask, pitch_hz=pitch_hz)


def write_scores(
    folder: Path, scores: Sequence[MixtureScore], center_hz: Tensor, record: Mapping[str, Any]
) -> dict[str, Any]:
    """Write ``scores.json`` with ``record``, ``scores.csv`` and the figures; give the summary."""
    from cochsep.scoring.figures import draw_channel_scores, draw_snr  # Slow to import.

    summary = summarise(scores)
    write_csv(folder / "scores.csv", [as_row(score) for score in scores])
    draw_channel_scores(folder / "channels.png", center_hz, channel_counts(scores))
    draw_snr(
        folder / "snr.png", [s.input_snr_db for s in scores], [s.output_snr_db for s in scores]
    )
    write_json(
        folder / "scores.json", {"format_version": SCORES_FORMAT_VERSION, **summary, **record}
    )
    return summary
