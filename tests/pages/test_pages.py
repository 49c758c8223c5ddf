"""The pages of demo, evaluate and a notebook's result."""

import csv
import json
import re
import shutil
from base64 import b64decode
from io import BytesIO
from pathlib import Path

import numpy as np
import pytest
import soundfile
from selenium.webdriver import Keys

from cochsep import Separator
from cochsep.errors import AudioError, OwnershipError
from cochsep.pages import page
from tests.conftest import run_command
from tests.pages.reading import column, glossary, headings, press, texts
from tests.signals import RATE

PLAYER = r'aria-label="([^"]*?)(?: \(silent here\))?" src="data:audio/flac;base64,([^"]*)"'


@pytest.fixture(scope="module")
def evaluation(tmp_path_factory, corpus):
    root = tmp_path_factory.mktemp("evaluation")
    for number in range(3):
        shutil.copytree(corpus / f"voice{number}", root / "speech" / f"voice{number}")
    keys = ["task=talkers", "mixing.count=10", "metrics=[estoi]", "device=cpu"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(page, "EXAMPLES_OF_EACH_KIND", 1)
        assert run_command("evaluate", f"corpus={root}/speech", f"output={root}/out", *keys) == 0
    return root / "out"


def rows_of(folder):
    with (folder / "scores.csv").open() as file:
        return list(csv.DictReader(file))


def test_an_evaluation_says_what_it_rests_on(evaluation):
    summary, rows = json.loads((evaluation / "scores.json").read_bytes()), rows_of(evaluation)
    assert (summary["mixtures"], summary["speakers"]) == (10, 3)
    for key in ("si_snri_db", "estoi"):
        low, high = summary["intervals"][key]
        assert low < summary[key] < high
        assert summary[key] == pytest.approx(np.mean([float(row[key]) for row in rows]))
    assert f"{summary['estoi']:.3f} (" in (evaluation / "scores.tex").read_text()


def test_an_evaluation_names_its_model_and_corpus_and_explains_each_score(evaluation, show):
    browser = show(evaluation / "index.html")
    model_id = json.loads((evaluation / "scores.json").read_bytes())["model_id"]
    for about in (*texts(browser, "#about"), (evaluation / "scores.tex").read_text()):
        assert f"bundled model (task=talkers, recipe=default, id {model_id})" in about
        assert "separated the talkers from each other, in 10 mixtures" in about
    assert str(evaluation.parent / "speech") in texts(browser, "#about")[0]
    labels = set(texts(browser, ".scores tbody th")) - {"Mixtures", "Speakers"}
    assert labels == glossary(browser).keys() >= {"SI-SNRi (dB)", "ESTOI", "The mixture"}
    assert browser.execute_script("return [...document.images].every(one => one.naturalWidth)")
    assert len(texts(browser, ".plot")) == 1


def test_the_main_scores_come_first_and_sort_by_keyboard(evaluation, show):
    browser = show(evaluation / "index.html")
    assert headings(browser) == ["Mixture", "Listen", "SI-SNRi (dB)", "STOI", "ESTOI"]
    rows = rows_of(evaluation)
    by_score = [row["id"] for row in sorted(rows, key=lambda row: -float(row["si_snri_db"]))]
    assert column(browser, "Mixture") == by_score
    browser.find_element("xpath", "//button[text()='STOI']").send_keys(Keys.ENTER)
    by_stoi = [row["id"] for row in sorted(rows, key=lambda row: float(row["stoi"]))]
    assert column(browser, "Mixture") == by_stoi


def test_the_table_is_near_the_top_and_leads_to_the_audio_and_back(evaluation, show):
    browser = show(evaluation / "index.html")
    ids = column(browser, "Mixture")
    assert column(browser, "Listen") == ["Best", *[""] * 3, "Typical", *[""] * 4, "Worst"]
    assert browser.find_element("id", "listing").rect["y"] < 1200
    for _ in range(20):
        press(browser, Keys.TAB)
        if browser.switch_to.active_element.text == "Worst":
            break
    press(browser, Keys.ENTER)
    example = browser.switch_to.active_element
    assert example.text.startswith(f"Worst: {ids[-1]}.")
    example.find_element("link text", "Back to its row").send_keys(Keys.ENTER)
    assert browser.switch_to.active_element.text.startswith(ids[-1])


@pytest.mark.parametrize(
    ("task", "players"),
    [
        ("unvoiced", ["unvoiced", "unvoiced: reference", "rest"]),
        ("speech", ["speech", "speech: reference", "rest"]),
        ("stops", ["stops", "stops: reference", "speech", "speech: reference", "rest"]),
        ("talkers", ["talker1", "talker1: reference", "talker2", "talker2: reference", "rest"]),
    ],
)
def test_each_tasks_evaluation_plays_its_tracks_and_references(
    cochsep, corpus, labelled, monkeypatch, task, players
):
    """Other tests draw their pages without examples. This one needs no browser."""
    monkeypatch.setattr(page, "EXAMPLES_OF_EACH_KIND", 1)
    in_noise = task in ("speech", "stops")
    data = [*labelled[1:], "mixing.snr_db=20"] if in_noise else [f"corpus={corpus}"]
    outcome = cochsep("evaluate", f"task={task}", *data, "mixing.count=1", "output=out")
    assert outcome.status == 0, outcome.err
    html = Path("out/index.html").read_text("utf-8")
    tracks = dict(re.findall(PLAYER, html))
    assert sorted(tracks) == sorted(["mixture", *players])
    audio = {name: soundfile.read(BytesIO(b64decode(one)))[0] for name, one in tracks.items()}
    # All tracks have one gain, so the parts add up to the mixture, but for their 16 bits.
    parts = {"unvoiced", "speech", "talker1", "talker2", "rest"} & audio.keys()
    np.testing.assert_allclose(sum(audio[name] for name in parts), audio["mixture"], atol=2**-13)


def test_the_demo_says_what_it_separated_and_explains_hit_and_fa(cochsep, show):
    assert cochsep("demo", "output=out", "device=cpu").status == 0
    browser = show("out/index.html")
    assert "separated one talker's unvoiced speech" in texts(browser, "#about")[0]
    assert texts(browser, "figcaption") == ["Two synthetic voices, mixed at 0 dB"]
    assert "hit rate" in glossary(browser)["HIT (%)"]
    assert "false-alarm rate" in glossary(browser)["FA (%)"]


@pytest.mark.parametrize("size", range(9))
def test_no_example_is_chosen_twice(size, monkeypatch):
    monkeypatch.setattr(page, "EXAMPLES_OF_EACH_KIND", 2)
    chosen = page.best_typical_worst(range(size))
    assert [place for _, place in chosen] == sorted({place for _, place in chosen})
    assert size < 3 or (chosen[0], chosen[-1]) == (("Best", 0), ("Worst", size - 1))


def test_a_stereo_result_shows_itself_and_is_no_batch(speech):
    stereo = speech[:RATE].view(2, -1)
    result = Separator.load("speech", device="cpu")(stereo, RATE, channels=True)
    assert "a recording of 0.5 s at 16000 Hz into speech and rest" in result._repr_html_()
    assert result.plot().axes[-1].get_xlim() == (0, 0.5)


def test_a_result_saves_and_shows_itself(bundled, speech, tmp_path):
    result = bundled(speech[:RATE], 8000)
    audio, _, analysis = result.save(tmp_path)
    np.testing.assert_array_equal(soundfile.read(audio)[0], result.sources["unvoiced"])
    assert soundfile.info(audio).samplerate == 8000
    np.testing.assert_array_equal(np.load(analysis)["mask_unvoiced"], result.masks["unvoiced"])
    audio.write_text("mine")
    with pytest.raises(OwnershipError):
        result.save(tmp_path)
    html = result._repr_html_()
    assert html.count("<audio") == 3
    assert f"id {result.model_id}) separated a recording of 2.0 s at 8000 Hz into unvoiced" in html
    assert result.plot()._repr_png_().startswith(b"\x89PNG")
    batch = bundled(speech[:1600].view(2, -1), RATE)
    assert batch._repr_html_() is None
    with pytest.raises(AudioError, match="each"):
        batch.plot()
