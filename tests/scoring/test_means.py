import math

import pytest
import torch

from cochsep.auditory.gammatone import GammatoneBank
from cochsep.corpora.mixing import Mixture
from cochsep.inference.separation import Separation
from cochsep.scoring.means import defined_count, defined_mean, undefined_notes
from cochsep.scoring.tables import print_tables
from cochsep.tasks import Task
from cochsep.tasks.summary import tables
from cochsep.tasks.talkers.measures import Measure, as_row, summarise
from tests.signals import talker


def test_a_mean_that_leaves_mixtures_out_says_so():
    values = [1.0, math.nan, 4.0]
    assert defined_mean(values) == 2.5
    (note,) = undefined_notes({"mixtures": 3} | defined_count("stoi", values))
    assert "STOI is undefined for 1 of 3" in note
    assert undefined_notes({"mixtures": 2} | defined_count("stoi", values[::2])) == []


def test_a_silent_talker_and_one_too_short_for_stoi_are_counted(capsys):
    measure = Measure(GammatoneBank(4))

    def score(seconds, gain):
        sources = torch.stack([talker(0, seconds), gain * talker(1, seconds)])
        tracks = dict(zip(("talker1", "talker2"), sources + 0.1 * sources.flip(0), strict=True))
        return measure("id", "unknown", Mixture(sources.sum(0), sources), Separation(tracks))

    whole, short, silent = score(0.8, 1), score(0.3, 1), score(0.8, 0)
    summary = summarise([whole, short, silent])
    assert [summary[f"mixtures{end}"] for end in ("", "_with_si_snr", "_with_stoi")] == [3, 2, 1]
    assert summary["si_snr_db"] == pytest.approx(20, abs=0.3)  # The talkers correlate a little.
    assert summary["stoi"] == whole.stoi["estimate"]
    assert as_row(silent)["si_snri_db"] is None
    print_tables("", tables(Task("talkers"), summary))
    assert "SI-SNR is undefined for 1 of 3" in capsys.readouterr().out
