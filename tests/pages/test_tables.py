"""The tables of the terminal, of scores.tex and of the pages."""

import json
from pathlib import Path

import pytest

from cochsep.pages.listing import Link, LongTable
from cochsep.pages.page import page_html
from cochsep.scoring.guide import Term
from cochsep.scoring.tables import TextTable, cell, latex
from cochsep.tasks import TASKS, Task
from cochsep.tasks.summary import glossary, guide_of, tables
from tests.pages.reading import HOSTILE, column

STORED = Path(__file__).parents[1] / "released/stored/9695377"


def stored(name):
    return json.loads((STORED / name / "scores.json").read_bytes())


def labels(table):
    return [row[0].strip() for row in table.rows]


@pytest.mark.parametrize("name", TASKS)
def test_a_task_explains_its_tracks_and_every_score_that_ranks(name):
    guide = guide_of(task := Task(name))
    assert guide.scores.keys() >= task.settings.RANKING.higher_is_better.keys()
    assert all(term.meaning for term in guide.scores.values())
    assert task.settings.RANKING.baseline.lower() in map(str.lower, guide.baselines)
    assert guide.tracks
    assert guide.references


def test_default_tables_leave_the_diagnostic_rows_to_the_files():
    summary = stored("scores_stops")
    (table,) = tables(Task("stops"), summary)
    assert {"metronome_e_m", "p_outside", "si_snr_voiced_db"} <= summary.keys()
    assert labels(table) == [
        *("Stops missed, E_M (%)", "False stops a minute", "Noise accepted, E_F (%)"),
        *("Energy lost, pooled (%)", "Noise residue, P_NR (%)"),
        *("SI-SNR (dB)", "The mixture", "STOI", "The mixture", "Mixtures", "Speakers"),
    ]
    assert "metronome" not in latex([table]) + str(glossary(Task("stops"), summary))
    assert rf"\quad The mixture & {summary['si_snr_mixture_db']:.1f}" in latex([table])
    assert "Pitch" not in latex(tables(Task("unvoiced"), stored("scores")))


def test_the_table_of_metrics_has_names_units_and_fitting_digits():
    values = {"sdr": 12.3456, "pesq": 2.3456, "estoi": 0.87654, "my.own": 1.23456}
    summary = stored("scores_stops") | values | {f"mixture_{key}": 1 for key in values}
    summary |= {"metrics": [*values], "by_snr": [summary | {"snr_db": snr} for snr in (10, -5)]}
    _, table = tables(Task("stops"), summary)
    assert table.header == ["Score", "All", "10 dB SNR", "-5 dB SNR"]
    assert [row[:2] for row in table.rows[::2]] == [
        ["SDR (dB)", "12.3"],
        ["PESQ, wideband", "2.35"],
        ["ESTOI", "0.877"],
        ["my.own", "1.235"],
    ]
    assert table.rows[1][:2] == ["  The mixture", "1.0"]
    _, table = tables(Task("stops"), summary | {"pesq_mode": "narrowband"})
    assert "PESQ, narrowband" in labels(table)


def test_a_score_that_rounds_to_zero_has_no_sign():
    assert cell(-0.04) == "0.0"


def test_names_stay_text(show):
    rows = [{"id": HOSTILE, "link": [Link(HOSTILE, HOSTILE)]}]
    html = page_html(
        HOSTILE,
        HOSTILE,
        tables=[TextTable([HOSTILE], [[HOSTILE]], [HOSTILE])],
        listing=LongTable(HOSTILE, rows, dict.fromkeys(rows[0], Term(HOSTILE)), HOSTILE),
        notes=[HOSTILE],
        glossary={HOSTILE: HOSTILE},
    )
    browser = show(html)
    assert browser.find_element("tag name", "body").text.count(HOSTILE) == 15
    assert not browser.find_elements("tag name", "img")


def test_scores_with_intervals_sort_as_numbers_and_empty_cells_come_last(show):
    scores = ["-2.00 (-3.00 to 1.00)", "", "10.00", "-10.00", "9.50 (9.00 to 11.00)"]
    rows = [{"id": str(number), "score": score} for number, score in enumerate(scores)]
    columns = {"id": Term("Job"), "score": Term("Score")}
    browser = show(page_html("Title", "About.", listing=LongTable("Jobs", rows, columns)))
    for order in ("30421", "24031"):
        browser.find_element("xpath", "//button[text()='Score']").click()
        assert "".join(column(browser, "Job")) == order


def test_a_page_is_bounded_and_keeps_both_ends():
    rows = [{"id": f"<{n}>", "score": n / 7} for n in range(100_000)]
    listing = LongTable("Mixtures", rows, {key: Term(key) for key in rows[0]})
    html = page_html("\udcff", "About.", listing=listing)
    assert len(html) < 100_000
    assert all(f"&lt;{n}&gt;".encode() in html for n in (0, 199, 99_800, 99_999))
