"""Speakers, noises and recordings, all made from the demo's two clips."""

import shutil
from pathlib import Path

import torch
from torch import Tensor

from cochsep.auditory.frames import SAMPLE_RATE
from cochsep.auditory.resampling import resample
from cochsep.corpora.demo import CLIPS, two_voices
from cochsep.corpora.noises import synthetic_noises
from cochsep.formats.audio import read_speech, write_audio

_DISTINCT = 32  # Further recordings are copies of these, which are far quicker to write.


def _excerpt(signal: Tensor, number: int, seconds: float) -> Tensor:
    samples = round(seconds * SAMPLE_RATE)
    return signal.roll(-7001 * (number + 1)).repeat(1 + samples // len(signal))[:samples]


def write_speakers(folder: Path, speakers: int, takes: int, seconds: float) -> None:
    """Make each speaker by playing a clip at a speed of their own."""
    clips = [read_speech(CLIPS / f"talker{number}.flac") for number in (1, 2)]
    for speaker in range(speakers):
        voice = resample(clips[speaker % 2], SAMPLE_RATE, 14_400 + 200 * speaker)
        for take in range(takes):
            excerpt = _excerpt(voice, takes * speaker + take, seconds * (1 + 0.2 * (take % 2)))
            write_audio(folder / f"voice{speaker}/take{take}.wav", excerpt, SAMPLE_RATE)


def write_recordings(folder: Path, count: int, seconds: float, rate: int = SAMPLE_RATE) -> float:
    """Write mixtures that are about ``seconds`` long on average, and give their total length."""
    mixture, lengths_s = resample(two_voices().waveform, SAMPLE_RATE, rate), []
    for number in range(count):
        path, original = folder / f"{number:05}.wav", number % _DISTINCT
        lengths_s.append(seconds * (0.75 + 0.5 * ((0.5 + original * 0.618) % 1)))
        if number == original:
            write_audio(path, _excerpt(mixture, number, lengths_s[-1] * rate / SAMPLE_RATE), rate)
        else:
            shutil.copyfile(folder / f"{original:05}.wav", path)
    return sum(lengths_s)


def write_material(folder: Path, seconds: float) -> None:
    """Write all that the checks read. Most recordings are about ``seconds`` long."""
    write_speakers(folder / "speech", 8, 2, seconds)
    for number, speaker in enumerate(sorted((folder / "speech").iterdir())):
        shutil.copytree(speaker, folder / "split" / ("test", "train")[number > 1] / speaker.name)
    for speaker in ("ann", "bea"):
        (home := folder / "labelled" / speaker).mkdir(parents=True)
        for suffix in (".flac", ".phn"):
            shutil.copy(CLIPS / f"talker1{suffix}", home / f"take{suffix}")
    for name, noise in synthetic_noises(0).items():
        write_audio(folder / f"noise/{name}.wav", 0.1 * noise[: 6 * SAMPLE_RATE], SAMPLE_RATE)
    mixture = two_voices().waveform
    for number, rate in enumerate((SAMPLE_RATE, 44_100, 8001)):
        excerpt = resample(_excerpt(mixture, number, seconds), SAMPLE_RATE, rate)
        write_audio(folder / f"files/{rate}.wav", excerpt, rate)
    write_audio(folder / "files/silence.wav", torch.zeros(800), SAMPLE_RATE)
