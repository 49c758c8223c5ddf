"""The players of an example, by mouse and by keyboard."""

import pytest
import torch
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.wait import WebDriverWait

from cochsep.inference.separation import Separation
from cochsep.pages.example import Example
from cochsep.pages.page import example_html, page_html
from cochsep.pages.picture import LEFT, RIGHT
from tests.conftest import PATIENCE_S
from tests.pages.reading import fits_the_window, press, texts

SECONDS, RATE = 8, 8000
# Notes where each track is when it is started, after the page's own listeners have run.
LOG_STARTS = """
window.starts = [];
document.querySelectorAll("audio").forEach((player, track) =>
  player.addEventListener("play", () => starts.push([track, player.currentTime])));
"""


@pytest.fixture(scope="module")
def example():
    a, b = torch.randn(2, SECONDS * RATE, generator=torch.Generator().manual_seed(0))
    result = Separation({"a": a, "b": b, "rest": 0 * a})
    return Example("Two", a + b, result, Separation({"a": a, "b": b}), RATE)


@pytest.fixture(scope="module")
def html(example):
    return page_html("Title", "About.", examples=[example])


@pytest.fixture
def browser(show, html):
    browser = show(html)
    wait(browser, "[...document.querySelectorAll('audio')].every(one => one.readyState > 1)")
    browser.execute_script(LOG_STARTS)
    return browser


def wait(browser, condition):
    waiting = WebDriverWait(browser, PATIENCE_S, 0.02)
    waiting.until(lambda _: browser.execute_script(f"return {condition}"))


def positions(browser):
    script = "return [...document.querySelectorAll('audio')].map(one => one.currentTime)"
    return browser.execute_script(script)


def start(browser, track):
    """Press a player's own Play, and give the time from which it plays."""
    player = browser.find_elements("tag name", "audio")[track]
    browser.execute_script("starts.length = 0; arguments[0].play().catch(() => {})", player)
    wait(browser, "starts.length")
    return browser.execute_script("return starts[0][1]")


def offset_of(picture, seconds):
    """Give a time's distance from the picture's middle."""
    return round(picture.rect["width"] * (LEFT + (RIGHT - LEFT) * seconds / SECONDS - 0.5))


def test_each_estimate_is_beside_its_reference(browser):
    names = ["1 mixture", "2 a", "3 a: reference", "4 b", "5 b: reference", "6 rest (silent here)"]
    assert texts(browser, ".player") == names
    places = [player.rect for player in browser.find_elements("tag name", "audio")]
    assert places[0]["y"] < places[1]["y"] == places[2]["y"] < places[3]["y"] == places[4]["y"]


def test_a_position_set_on_a_players_own_slider_is_kept(browser):
    player = browser.find_elements("tag name", "audio")[3]
    ActionChains(browser).move_to_element_with_offset(player, 20, 0).click().perform()
    wait(browser, "document.querySelector('audio').currentTime > 0")
    chosen = player.get_property("currentTime")
    assert chosen > 1
    assert positions(browser) == pytest.approx([chosen] * 6, abs=1e-3)
    assert chosen - 0.01 < start(browser, 3) < SECONDS


def test_a_track_takes_over_where_the_last_one_was(browser):
    picture = browser.find_element("class name", "picture")
    picture.click()
    middle_s = SECONDS * (0.5 - LEFT) / (RIGHT - LEFT)
    assert positions(browser) == pytest.approx([middle_s] * 6, abs=0.02)
    middle = picture.rect["x"] + picture.rect["width"] / 2
    assert browser.find_element("class name", "playhead").rect["x"] == pytest.approx(middle, abs=2)
    browser.execute_async_script(
        """const [reached, done] = arguments, [first, second] = document.querySelectorAll("audio");
        first.ontimeupdate = () => first.currentTime > reached && !first.paused && second.play();
        second.onplaying = () => done();
        first.play();""",
        middle_s + 0.2,
    )
    (_, first_s), (_, second_s) = browser.execute_script("return starts")
    assert first_s > middle_s - 0.02
    assert second_s > middle_s + 0.2
    assert browser.find_element("tag name", "audio").get_property("paused")


def test_a_dragged_moment_repeats_in_every_track(browser):
    picture = browser.find_element("class name", "picture")
    drag = ActionChains(browser).move_to_element_with_offset(picture, offset_of(picture, 2.3), 0)
    drag.click_and_hold().move_to_element_with_offset(picture, offset_of(picture, 2.0), 0)
    drag.release().perform()
    ends = [browser.find_element("class name", end).get_property("value") for end in ("from", "to")]
    assert list(map(float, ends)) == pytest.approx([2.0, 2.3], abs=0.02)
    assert start(browser, 1) == pytest.approx(2.0, abs=0.02)
    went_back_to = browser.execute_async_script(
        """const [done] = arguments, player = document.querySelectorAll("audio")[1];
        const played = () => player.played.length && player.played.end(player.played.length - 1);
        player.onseeking = () => played() >= 2.25 && done(player.currentTime);"""
    )
    assert went_back_to == pytest.approx(2.0, abs=0.02)
    assert start(browser, 2) == pytest.approx(2.0, abs=0.02)


def test_the_keyboard_moves_repeats_plays_and_pauses(browser):
    press(browser, Keys.TAB)
    assert browser.switch_to.active_element.get_attribute("role") == "slider"
    ActionChains(browser).key_down(Keys.SHIFT).send_keys(Keys.RIGHT * 3).key_up(
        Keys.SHIFT
    ).perform()
    press(browser, Keys.LEFT, "r", "2")
    wait(browser, "starts.length == 1")
    press(browser, "3")
    wait(browser, "starts.length == 2")
    tracks, times_s = zip(*browser.execute_script("return starts"), strict=True)
    assert (tracks, times_s) == ((1, 2), pytest.approx((2.9, 2.9), abs=0.02))
    press(browser, Keys.SPACE)
    assert all(one.get_property("paused") for one in browser.find_elements("tag name", "audio"))
    browser.find_element("class name", "from").send_keys(
        Keys.CONTROL, "a", Keys.NULL, "5", Keys.TAB
    )
    assert positions(browser) == pytest.approx([5] * 6, abs=1e-3)


def test_a_narrow_window_keeps_the_picture_readable_and_can_enlarge_it(show, html):
    browser = show(html, 390)
    picture, viewport = (browser.find_element("class name", n) for n in ("picture", "viewport"))
    # The picture's 10-point letters are 14 pixels high at a width of 1100.
    assert 14 * picture.rect["width"] / 1100 > 9.5
    picture.send_keys(Keys.END)
    playhead = browser.find_element("class name", "playhead")
    assert viewport.get_property("scrollLeft") > 0
    assert 0 < playhead.rect["x"] < 390
    width = picture.rect["width"]
    browser.find_element("class name", "enlarge").send_keys(Keys.SPACE)
    assert picture.rect["width"] == 2 * width
    assert fits_the_window(browser)


def test_two_results_in_one_notebook_keep_their_own_positions(show, example):
    browser = show(2 * example_html(example, "About.").encode())
    wait(browser, "[...document.querySelectorAll('audio')].every(one => one.readyState > 1)")
    browser.find_elements("class name", "picture")[0].send_keys(Keys.RIGHT)
    browser.find_elements("class name", "picture")[1].send_keys(Keys.RIGHT * 3)
    assert positions(browser) == pytest.approx([0.1] * 6 + [0.3] * 6, abs=1e-3)
