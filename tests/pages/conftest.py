import shutil
from pathlib import Path

import pytest

FLAGS = """
headless no-sandbox disable-gpu disable-quic no-first-run disable-background-networking
disable-component-update disable-sync mute-audio autoplay-policy=no-user-gesture-required
"""


@pytest.fixture(scope="session")
def chromium():
    if not (shutil.which("chromium") and shutil.which("chromedriver")):
        pytest.skip("needs Chromium and its driver")
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in FLAGS.split():
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        yield driver


@pytest.fixture
def show(chromium, tmp_path):
    """Open a page, from a file or its bytes. It must need no other file, and log no error."""

    def open_page(page, width=1200):
        if isinstance(page, bytes):
            (tmp_path / "page.html").write_bytes(page)
            page = tmp_path / "page.html"
        window = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
        chromium.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", window)
        chromium.get("about:blank")
        chromium.get(Path(page).resolve().as_uri())
        assert chromium.execute_script("return performance.getEntriesByType('resource')") == []
        return chromium

    yield open_page
    log = chromium.get_log("browser")
    chromium.get("about:blank")  # Or else a moment would go on repeating.
    assert log == []
