"""A name that is not UTF-8 gives the same id in a set's scores as in ``separate``."""

import os
import sys
from pathlib import Path

import pytest
import soundfile

from tests.signals import RATE


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have only Unicode names")
def test_such_names_stay_apart_in_the_scores_and_find_their_estimates(cochsep, speech):
    for folder in ("set/noisy", "set/clean", "theirs"):
        Path(folder).mkdir(parents=True)
    clean, noise = speech[:RATE], speech[RATE : 2 * RATE]
    for name, separated in ((b"caf\xe8", "caf_E8"), (b"caf\xe9", "caf_E9")):
        soundfile.write(os.fsencode("set/noisy/") + name + b".wav", (clean + noise) / 2, RATE)
        soundfile.write(os.fsencode("set/clean/") + name + b".wav", clean / 2, RATE)
        soundfile.write(f"theirs/{separated}.wav", clean / 2 + noise / 20, RATE)
    keys = ("task=speech", "mixtures=set", "estimates=theirs", "output=out")
    assert cochsep("evaluate", *keys).status == 0
    lines = Path("out/scores.csv").read_text().splitlines()
    assert [line.partition(",")[0] for line in lines] == ["id", "caf_E8", "caf_E9"]
