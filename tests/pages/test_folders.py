"""The page of a folder that separate wrote."""

import base64
import io
import json
import re
import shutil
from pathlib import Path
from urllib.parse import unquote, urlparse

import numpy as np
import pytest
import soundfile
import torch
from selenium.webdriver import Keys

from cochsep.batch import page as folder_page
from cochsep.formats.rttm import rttm
from cochsep.pages.turns import timeline
from tests.pages.reading import HOSTILE, column, fits_the_window, glossary, headings, press, texts
from tests.signals import RATE

# Each lane's turns, as shares of the lane's width.
TURNS = """
return [...arguments[0].querySelectorAll("svg path")].map(path =>
  [...path.getAttribute("d").matchAll(/M(\\d+) [\\d.]+h(\\d+)/g)].map(([_, first, count]) =>
    [+first, +first + +count].map(step => step / path.ownerSVGElement.viewBox.baseVal.width)));
"""


def turns_in(browser, selector):
    return browser.execute_script(TURNS, browser.find_element("css selector", selector))


def row(name, **fields):
    plain = {"id": name, "path": "away.wav", "segment": None, "input": "calls", "status": "ok"}
    return plain | {"cause": None, "duration_s": 1.0, "outputs": [], "saved": []} | fields


def write_table(rows):
    Path("out").mkdir(exist_ok=True)
    Path("out/results.jsonl").write_text("".join(f"{json.dumps(one)}\n" for one in rows))
    Path("out/settings.json").write_text(json.dumps({"task": "talkers", "model_id": "abc"}))


def test_a_conversation_shows_the_turns_that_separate_saved(cochsep, show, speech):
    Path("in").mkdir()
    soundfile.write(f"in/{HOSTILE}.wav", speech[: 2 * RATE].numpy(), RATE)
    Path("in/broken.wav").write_text("not audio")
    cochsep("separate", "task=talkers", "input=in", "output=out", "layout=librimix", "device=cpu")
    assert cochsep("report", "input=out", "output=elsewhere").status == 0
    browser = show("elsewhere/index.html")

    (about,), stored = texts(browser, "#about"), np.load(f"out/analysis/{HOSTILE}.npz")
    assert f"id {stored['model_id']}) separated the talkers" in about
    assert f"1 recording (2.0 s) from “{Path('in').resolve()}”" in about
    assert "1 other recording failed" in about
    assert column(browser, "Recording") == ["broken", HOSTILE]
    assert column(browser, "Status")[0] == "failed"
    assert "is not audio" in column(browser, "Why")[0]
    assert column(browser, "Talkers") == ["", "2"]
    for number, turns in enumerate(turns_in(browser, ".example"), 1):
        edges = np.diff(stored[f"speaking_talker{number}"], prepend=False, append=False)
        assert np.ravel(turns) == pytest.approx(np.flatnonzero(edges) / 201)
    (picture,) = browser.find_elements("tag name", "img")
    assert "Who speaks when" in picture.get_attribute("alt")
    assert "Mask" not in picture.get_attribute("alt")
    address = browser.find_element("link text", "talker2").get_attribute("href")
    assert Path(unquote(urlparse(address).path)) == Path(f"out/s2/{HOSTILE}.wav").resolve()

    shutil.rmtree("in")
    assert cochsep("report", "input=out").status == 0
    assert "its input is away" in Path("out/index.html").read_text()


@pytest.mark.parametrize("saved", ["analysis", "rttm"])
def test_an_hour_of_three_talkers_is_shown_whole_with_its_doubt(saved, cochsep, show):
    """Each talks for a third of the hour, so two are silent in the part that is played."""
    thirds = np.eye(3, dtype=bool).repeat(120_000, 1)
    speaking = {f"talker{number}": frames for number, frames in enumerate(thirds, 1)}
    file = {"analysis": "analysis.npz", "rttm": "turns.rttm"}[saved]
    stored = {"outputs": ["rest.wav", file], "saved": ["rest", saved], "duration_s": 3599.99}
    write_table([row("call", talkers=3, doubts=["count"], **stored)])
    soundfile.write("out/rest.wav", np.zeros(4000 * 20), 4000)
    np.savez("out/analysis.npz", **{f"speaking_{name}": on for name, on in speaking.items()})
    Path("out/turns.rttm").write_text("".join(rttm("call", speaking, 3599.99)))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(folder_page, "HEARD_S", 1)
        assert cochsep("report", "input=out").status == 0
    browser = show("out/index.html", 390)

    for place in (".example", "#listing"):
        shown = np.ravel(turns_in(browser, place))
        assert shown == pytest.approx(np.array([0, 1, 1, 2, 2, 3]) / 3, abs=0.004)
    assert texts(browser, ".spoken") == ["20:00 min"] * 3
    assert texts(browser, ".axis span")[-1] == "1:00:00 h"
    assert (column(browser, "Status"), column(browser, "Why")) == (["doubtful"], ["count"])
    assert texts(browser, ".findings") == [f"3 talkers found. {glossary(browser)['count']}"]
    assert "in doubt in 1 of them" in texts(browser, "#about")[0]
    assert fits_the_window(browser)


def test_a_timeline_of_many_turns_is_bounded_and_keeps_each_talkers_time():
    frames = torch.rand(360_000, generator=torch.Generator().manual_seed(0)) < 0.3
    (lane,), steps, _ = timeline({"talker1": frames})
    assert len(lane.turns) <= 2000
    assert lane.spoken_s == int(frames.sum()) / 100
    # Four standard errors of a share of 4,000 draws.
    assert sum(count for _, count in lane.turns) / steps == pytest.approx(0.3, abs=0.03)


def test_a_large_table_puts_failures_first_and_can_be_skipped(cochsep, show):
    stored = {"outputs": ["rest.wav"], "saved": ["rest"]}
    rows = [row(f"call{number:05}", **stored) for number in range(20_000)]
    rows[12_345] |= {"status": "error", "cause": "x" * 90 + HOSTILE, "duration_s": None}
    rows[777] |= {"talkers": 2, "doubts": ["count"]}
    write_table(rows)
    soundfile.write("out/rest.wav", np.zeros(RATE), RATE)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(folder_page, "_EXAMPLES", 4)
        assert cochsep("report", "input=out").status == 0
    browser = show("out/index.html", 390)

    names = column(browser, "Recording")
    assert names[:3] == ["call12345", "call00777", "call00000"]
    assert names[-1] == "call19999"
    assert len(names) < 610
    assert "Of 20,000 rows" in texts(browser, ".note")[1]
    assert column(browser, "Why")[0] == "x" * 90 + HOSTILE
    heard = texts(browser, ".heard th")
    assert heard == [caption.split()[0] for caption in texts(browser, "figcaption")]
    assert (len(heard), heard[0]) == (4, "call00777")
    assert "The turns were not saved" in glossary(browser)["Who speaks when"]
    assert "Who speaks when" not in headings(browser)

    assert fits_the_window(browser)
    frame, first = (browser.find_element("css selector", s) for s in (".scrolls", "tbody th"))
    before = first.rect["x"]
    browser.execute_script("arguments[0].scrollLeft = 1000", frame)
    assert frame.get_property("scrollLeft") > 100
    assert first.rect["x"] == before
    browser.execute_script("document.querySelector('.skip').focus()")
    press(browser, Keys.ENTER, Keys.TAB)
    assert browser.switch_to.active_element.get_attribute("role") == "slider"


def test_a_folder_of_failures_or_damaged_results_still_gets_a_page(cochsep):
    write_table([row("a", status="error", cause="It is empty.", duration_s=None)])
    assert cochsep("report", "input=out").status == 0
    assert "1 recording failed" in Path("out/index.html").read_text()
    write_table([row("a", talkers=2, outputs=["analysis.npz"], saved=["analysis"])])
    Path("out/analysis.npz").write_bytes(b"PK\x03\x04 cut short")
    assert cochsep("report", "input=out").status == 0
    assert "a cannot be played" in Path("out/index.html").read_text()


def test_stereo_is_played_as_stereo_even_if_its_channels_cancel(cochsep, speech):
    stereo = np.stack([speech[:RATE], -speech[:RATE]], 1)
    stored = {"outputs": ["speech.wav"], "saved": ["speech"]}
    write_table([row("a", path="in.wav", channels=2, **stored)])
    for file in ("in.wav", "out/speech.wav"):
        soundfile.write(file, stereo, RATE, "FLOAT")
    assert cochsep("report", "input=out").status == 0
    mixture, track = re.findall('audio/flac;base64,(.*?)"', Path("out/index.html").read_text())
    for encoded in (mixture, track):
        played, _ = soundfile.read(io.BytesIO(base64.b64decode(encoded)))
        np.testing.assert_allclose(played, 0.9 * stereo / abs(stereo).max(), atol=2**-14)


@pytest.mark.parametrize("rate", [8000, 44_100])
def test_a_stretch_at_another_rate_keeps_its_time_and_pitch(rate, cochsep):
    def chirp(times_s):
        return 0.9 * np.sin(2 * np.pi * (200 + 100 * times_s) * times_s)

    segment = {"start_s": 0.5, "end_s": 1.5, "channel": None}
    stored = {"outputs": ["speech.wav"], "saved": ["speech"]}
    write_table([row("a", path="in.wav", segment=segment, **stored)])
    whole = chirp(np.arange(2 * rate) / rate)
    soundfile.write("in.wav", whole, rate, "FLOAT")
    soundfile.write("out/speech.wav", whole[rate // 2 : 3 * rate // 2], rate, "FLOAT")
    assert cochsep("report", "input=out").status == 0
    mixture, track = re.findall('audio/flac;base64,(.*?)"', Path("out/index.html").read_text())
    for encoded in (mixture, track):
        played, played_rate = soundfile.read(io.BytesIO(base64.b64decode(encoded)))
        expected = chirp(0.5 + np.arange(played_rate) / played_rate)
        # The filter rings at the ends. A sample's delay would give a correlation of 0.99.
        assert np.corrcoef(played[100:-100], expected[100:-100])[0, 1] > 0.9999


@pytest.mark.parametrize(
    ("task", "whole", "part"), [("stops", "speech", "stops"), ("unvoiced", "unvoiced", "unvoiced1")]
)
def test_the_mixture_of_an_input_that_is_away_holds_no_track_twice(task, whole, part, cochsep):
    tracks = dict(zip((whole, part, "rest"), 0.1 * np.eye(3).repeat(1600, 1), strict=True))
    write_table([row("a", outputs=[f"{n}.wav" for n in tracks], saved=[*tracks], duration_s=0.3)])
    Path("out/settings.json").write_text(json.dumps({"task": task}))
    for name, track in tracks.items():
        soundfile.write(f"out/{name}.wav", track, RATE, "FLOAT")
    assert cochsep("report", "input=out").status == 0
    mixture = re.findall('audio/flac;base64,(.*?)"', Path("out/index.html").read_text())[0]
    played, _ = soundfile.read(io.BytesIO(base64.b64decode(mixture)))
    np.testing.assert_allclose(played, 9 * (tracks[whole] + tracks["rest"]), atol=2**-14)
