"""The page of a sweep."""

import shutil
from pathlib import Path

from tests.pages.reading import HOSTILE, column, fits_the_window, glossary, headings, texts

STORED = Path(__file__).parents[1] / "released/stored/9695377"


def test_a_grid_has_its_main_score_first_no_empty_column_and_whole_folders(cochsep, show):
    shutil.copytree(STORED / "sweep", "grid")
    folders = [card.parent.name for card in Path("grid").glob("*/model.json")]
    Path("grid", HOSTILE).mkdir()
    Path("grid", HOSTILE, "model.json").write_text("damaged")
    assert cochsep("report", "input=grid").status == 0
    browser = show("grid/index.html")

    (about,) = texts(browser, "#about")
    assert "trained models to separate one talker's unvoiced speech" in about
    assert "from the speech in" in about
    assert "1 other job did not finish" in about
    assert headings(browser)[:3] == ["Job", "Rank", "HIT-FA (%), dev"]
    assert all(any(column(browser, heading)) for heading in headings(browser))
    assert {"HIT-FA (%), dev", "all-zero mask"} <= glossary(browser).keys()
    assert set(column(browser, "Folder")) == {*folders, HOSTILE, ""}
    assert "its results are damaged" in column(browser, "Remark")[-1]
    clipped = "[...document.querySelectorAll('td')].some(one => one.scrollWidth > one.clientWidth)"
    assert not browser.execute_script(f"return {clipped}")

    browser = show("grid/index.html", 390)
    assert fits_the_window(browser)
    for plot in browser.find_elements("tag name", "img"):
        assert plot.rect["width"] >= min(900, plot.get_property("naturalWidth")) > 0


def test_an_evaluation_of_a_sweep_leads_to_its_own_page(cochsep, show):
    shutil.copytree(STORED / "scores", "jobs/a #1")
    Path("jobs/a #1/index.html").write_text("<title>Its page</title>")
    assert cochsep("report", "input=jobs", "output=elsewhere").status == 0
    browser = show("elsewhere/index.html")
    assert "scored the model in" in texts(browser, "#about")[0]
    browser.find_element("link text", "a #1").click()
    assert browser.title == "Its page"


def test_a_sweep_in_which_no_job_finished_gets_a_page(cochsep):
    Path("grid/a").mkdir(parents=True)
    Path("grid/a/model.json").write_text("damaged")
    Path("grid/a/index.html").touch()
    assert cochsep("report", "input=grid").status == 0
    html = Path("grid/index.html").read_text()
    assert "No job has finished" in html
    assert "its results are damaged" in html
