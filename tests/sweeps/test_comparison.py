from random import Random

import pytest

from cochsep.store.files import write_csv
from cochsep.sweeps.comparison import compared
from cochsep.sweeps.key_plots import draw_keys, heat_map
from cochsep.sweeps.ranking import rank
from cochsep.sweeps.results import Scores, SweepJob
from cochsep.sweeps.views import report_table


def job(root, name, values, **config):
    rows = [{"id": n, "si_snri_db": v, "speakers": f"s{n}"} for n, v in enumerate(values)]
    write_csv(root / name / "development.csv", rows)
    summary = {"si_snri_db": sum(values) / len(values), "mixtures": len(values), "speakers": 40}
    scores = {"dev": Scores(f"at {config.get('snr')}", summary)}
    return SweepJob(name, task="talkers", model_id=name, config=config, scores=scores)


def test_pairing_finds_a_small_steady_gap_and_no_gap_in_noise(tmp_path):
    rng = Random(0)
    best = [rng.gauss(8, 4) for _ in range(40)]
    jobs = [
        job(tmp_path, "best", best),
        job(tmp_path, "steady", [value - 0.2 for value in best]),
        job(tmp_path, "noisy", [value - 0.1 + 2 * (-1) ** n for n, value in enumerate(best)]),
    ]
    report = compared(rank(jobs), jobs, tmp_path)
    first, noisy, steady, baseline = report.rows
    assert [row["differs"] for row in report.rows] == [None, "no", "yes", None]
    assert (steady["gap_low"], steady["gap_high"]) == pytest.approx((-0.2, -0.2))
    assert noisy["gap"] == pytest.approx(-0.1)
    assert first["low"] < steady["dev_si_snri_db"] < first["high"]
    assert list(baseline) == list(first)
    assert "40 mixtures of 40 speakers" in report_table(report).notes[0]


def test_too_few_mixtures_or_a_missing_table_give_no_verdict(tmp_path):
    jobs = [job(tmp_path, "a", [1.0, 2.0]), job(tmp_path, "b", [0.0, 1.0])]
    (tmp_path / "b/development.csv").unlink()
    report = compared(rank(jobs), jobs, tmp_path)
    assert {row["differs"] for row in report.rows} == {row["low"] for row in report.rows} == {None}
    assert "needs the scores of 10" in report.notes[-1]


def test_the_heat_map_orders_numbers_and_takes_the_best_of_other_keys(tmp_path):
    grid = [(c, g, s) for c in (10, 2) for g in ("x", "y", "z") for s in (0, 1)]
    jobs = [
        job(tmp_path, f"{c}{g}{s}", [c + "xyz".index(g) / 10 - s], C=c, kind=g, seed=s)
        for c, g, s in grid
    ]
    report = rank(jobs)
    assert heat_map(report, report.rows[:-1], "kind", "C") == [[2, 2.1, 2.2], [10, 10.1, 10.2]]
    assert [axes.get_xlabel() for axes in draw_keys(report).axes[:4]] == [
        "kind",
        "C",
        "seed",
        "kind",
    ]


def test_a_key_that_changes_the_mixtures_is_drawn_and_others_keep_to_one_set(tmp_path):
    grid = [(snr, c) for snr in (0, 5, 10) for c in (1, 2)]
    jobs = [job(tmp_path, f"{snr}-{c}", [snr + c], snr=snr, C=c) for snr, c in grid]
    by_snr, by_c, both = draw_keys(rank(jobs)).axes[:3]
    assert by_snr.lines[-1].get_xydata().tolist() == [[0, 2], [5, 7], [10, 12]]
    assert by_c.lines[-1].get_xydata().tolist() == [[1, 1], [2, 2]]
    assert both.images[0].get_array().tolist() == [[1, 6, 11], [2, 7, 12]]
    assert ["differ" in axes.get_title() for axes in (by_snr, by_c, both)] == [True, False, True]
