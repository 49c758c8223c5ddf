import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch

from cochsep.errors import AudioError, OwnershipError
from cochsep.inference.separation import Separation
from cochsep.pages import page
from cochsep.pages.example import Example
from cochsep.pages.picture import LEFT, RIGHT, draw_example
from cochsep.scoring.tables import TextTable
from tests.conftest import run_command
from tests.signals import RATE

HOSTILE = "<img src=x onerror=alert(1)>$a_{$"


@pytest.fixture(scope="module")
def browser():
    if not (shutil.which("chromium") and shutil.which("chromedriver")):
        pytest.skip("needs Chromium and its driver")
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in ("headless", "no-sandbox", "disable-background-networking", "mute-audio"):
        options.add_argument(f"--{flag}")
    options.add_argument("--autoplay-policy=no-user-gesture-required")
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        driver.set_window_size(1200, 2000)
        yield driver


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


def test_the_page_plays_sorts_and_needs_no_other_file(evaluation, browser, tmp_path):
    browser.get(Path(shutil.copy(evaluation / "index.html", tmp_path)).as_uri())
    run, rows = browser.execute_script, rows_of(evaluation)
    rows.sort(key=lambda row: float(row["si_snri_db"]))
    titles = run("return [...document.images].map(image => image.naturalWidth && image.alt)")
    assert [caption.text for caption in browser.find_elements("tag name", "figcaption")] == titles
    scores = [float(row["si_snri_db"]) for row in rows]
    by_id = {row["id"]: score for row, score in zip(rows, scores, strict=True)}
    heard = [(title.split()[0], by_id[title.split()[1]]) for title in titles]
    assert heard == [("Best:", scores[9]), ("Typical:", scores[5]), ("Worst:", scores[0])]
    ids = "return [...document.querySelectorAll('#listing td:first-child')].map(c => c.textContent)"
    assert [by_id[name] for name in run(ids)] == scores[::-1]
    browser.find_element("xpath", "//button[text()='si_snri_db']").click()
    assert [by_id[name] for name in run(ids)] == scores

    example = browser.find_element("class name", "example")
    players = example.find_elements("tag name", "audio")
    assert len(players) == 6
    seconds = float(example.get_attribute("data-seconds"))
    wait = "const [p, done] = arguments; p.play().then(() => { p.pause(); done(p.duration); })"
    assert browser.execute_async_script(wait, players[0]) == pytest.approx(seconds, abs=1e-3)
    picture = example.find_element("class name", "picture")
    picture.click()
    assert players[0].get_property("currentTime") == pytest.approx(
        seconds * (0.5 - LEFT) / (RIGHT - LEFT), abs=0.01
    )
    middle = picture.rect["x"] + picture.rect["width"] / 2
    assert example.find_element("class name", "playhead").rect["x"] == pytest.approx(middle, abs=2)
    browser.execute_async_script(wait, players[1])
    assert players[1].get_property("currentTime") > 0.5 * seconds
    assert run("return performance.getEntriesByType('resource').length") == 0


def test_names_stay_text(browser, tmp_path):
    table, listing = TextTable([HOSTILE], [[HOSTILE]], [HOSTILE]), [{HOSTILE: HOSTILE}]
    html = page.page_html(
        HOSTILE, [table], (), page.LongTable(HOSTILE, listing, {HOSTILE: HOSTILE})
    )
    (tmp_path / "index.html").write_bytes(html)
    browser.get((tmp_path / "index.html").as_uri())
    assert browser.find_element("tag name", "body").text.count(HOSTILE) == 7
    assert not browser.find_elements("tag name", "img")


def test_a_page_is_bounded_and_keeps_both_ends():
    rows = [{"id": f"<{n}>", "score": n / 7} for n in range(100_000)]
    html = page.page_html("\udcff", listing=page.LongTable("Mixtures", rows))
    assert len(html) < 100_000
    assert all(f"&lt;{n}&gt;".encode() in html for n in (0, 199, 99_800, 99_999))


@pytest.mark.parametrize("size", range(9))
def test_no_example_is_chosen_twice(size, monkeypatch):
    monkeypatch.setattr(page, "EXAMPLES_OF_EACH_KIND", 2)
    chosen = page.best_typical_worst(range(size))
    assert [place for _, place in chosen] == sorted({place for _, place in chosen})
    assert size < 3 or (chosen[0], chosen[-1]) == (("Best", 0), ("Worst", size - 1))


def test_the_picture_tells_hits_from_misses_and_its_axis_is_where_the_playhead_runs():
    mask, ideal = torch.tensor([[0.0, 0.4, 0.9, 1.0]] * 2), torch.tensor([[0, 1, 0, 1]] * 2)
    result = Separation({}, {"a": mask}, {"a": torch.tensor([100.0, 1000.0])})
    figure = draw_example(Example(HOSTILE, torch.randn(480), result, Separation({}, {"a": ideal})))
    axes = figure.axes[-1]
    labels = [label.get_text() for label in axes.child_axes[0].get_yticklabels()]
    outcomes = [labels[value] for value in axes.images[0].get_array()[0]]
    assert outcomes == ["rejected", "miss", "false alarm", "hit"]
    assert axes.get_position().intervalx == pytest.approx([LEFT, RIGHT])
    assert axes.get_xlim() == (0, 0.03)


def test_report_makes_a_page_for_separated_files(cochsep, speech):
    Path("in").mkdir()
    soundfile.write(f"in/{HOSTILE}.wav", speech[:22_050].numpy(), 22_050)
    Path("in/broken.wav").write_text("not audio")
    cochsep("separate", "input=in", "output=out", "layout=librimix", "device=cpu")
    assert cochsep("report", "input=out").status == 0
    html = Path("out/index.html").read_text()
    assert HOSTILE not in html
    assert (html.count("<audio"), html.count("<img"), "broken.wav" in html) == (3, 1, True)
    shutil.rmtree("in")
    assert cochsep("report", "input=out").status == 0
    assert "its input is away" in Path("out/index.html").read_text()


def test_a_result_saves_and_shows_itself(bundled, speech, tmp_path):
    result = bundled(speech[:RATE], 8000)
    audio, _, analysis = result.save(tmp_path)
    np.testing.assert_array_equal(soundfile.read(audio)[0], result.sources["unvoiced"])
    assert soundfile.info(audio).samplerate == 8000
    np.testing.assert_array_equal(np.load(analysis)["mask_unvoiced"], result.masks["unvoiced"])
    audio.write_text("mine")
    with pytest.raises(OwnershipError):
        result.save(tmp_path)
    assert result._repr_html_().count("<audio") == 3
    assert result.plot()._repr_png_().startswith(b"\x89PNG")
    batch = bundled(speech[:1600].view(2, -1), RATE)
    assert batch._repr_html_() is None
    with pytest.raises(AudioError, match="each"):
        batch.plot()
