import io
import os
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import pytest
from rich.console import Console

from cochsep.cli.terminal import escaping_controls
from cochsep.runtime.progress import progress


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have only Unicode names")
def test_no_control_character_in_a_name_reaches_the_terminal(cochsep):
    Path("in").mkdir()
    Path("in/a\x1b[2J\x9b.wav").write_text("no sound")
    Path("in", os.fsdecode(b"b\x07\r\xeb.txt")).touch()
    outcome = cochsep("separate", "input=in", "output=out")
    assert r"Passed over: b\x07\r\udceb.txt" in outcome.out
    assert r"a\x1b[2J\x9b.wav: is not audio" in outcome.err
    assert (outcome.out + outcome.err).replace("\n", "").isprintable()


def test_richs_own_codes_still_pass():
    with redirect_stdout(shown := io.StringIO()), escaping_controls(), escaping_controls():
        Console(force_terminal=True, color_system="standard").print("done", style="bold")
        print("\x1b[1m")
    assert shown.getvalue() == "\x1b[1mdone\x1b[0m\n\\x1b[1m\n"


def test_a_bar_is_drawn_with_its_codes_intact(monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    with redirect_stderr(shown := io.StringIO()), escaping_controls():
        list(progress(range(3), "Counting"))
    assert "\x1b[" in shown.getvalue()
    assert "\\x1b" not in shown.getvalue()
