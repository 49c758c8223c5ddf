import math
from random import Random

import pytest
import torch

from cochsep.scoring.intervals import limits, pooled_draws
from cochsep.scoring.tables import TextTable, latex, print_tables


def test_a_means_interval_is_the_normal_one_for_independent_mixtures():
    rng = Random(0)
    values = torch.tensor([rng.gauss(5, 2) for _ in range(400)])
    rows = [{"id": "a", "score": value} for value in values.tolist()] + [{"id": "b", "score": None}]
    draws = pooled_draws(rows, ["score"], {})["score"]
    mean, reach = values.mean().item(), 1.96 * values.std().item() / math.sqrt(400)
    assert draws[0].item() == pytest.approx(mean)
    # 2,000 draws place such a percentile within about 3 % of the reach.
    assert limits(draws) == pytest.approx([mean - reach, mean + reach], abs=0.1 * reach)


def test_repeating_the_same_speakers_does_not_narrow_an_interval():
    rows = [{"speakers": f"s{n}", "score": float(n)} for n in range(12)]
    once, often = (limits(pooled_draws(rows * n, ["score"], {})["score"]) for n in (1, 30))
    assert often == pytest.approx(once, abs=0.3)


def test_a_pooled_score_is_a_ratio_of_sums():
    rows = [{"missed": 1, "stops": 1}, {"missed": 0, "stops": 9}]
    draws = pooled_draws(rows, ["e_m"], {"e_m": lambda n: n["missed"] / n["stops"]})["e_m"]
    assert draws[0] == 0.1
    assert set(draws.tolist()) == {0.0, 0.1, 1.0}


def test_text_stays_text_in_latex_and_in_the_terminal(capsys):
    table = TextTable(("a_b", "%"), [("[1]\\input{x}", "$1 & \x1b[2J")], ["one\ntwo"])
    lines = latex([table]).splitlines()
    assert lines[:2] == ["% one two", r"\begin{tabular}{lr}"]
    assert lines[3] == r"a\_b & \% \\"
    assert lines[5] == r"{[}1]\textbackslash{}input\{x\} & \$1 \&  {[}2J \\"
    print_tables("", [table])
    assert r"\x1b[2J" in capsys.readouterr().out
