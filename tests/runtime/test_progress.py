from types import SimpleNamespace

from cochsep.runtime.progress import Meter


def test_a_log_gets_plain_lines_with_files_speed_and_time_left(monkeypatch, capsys):
    clock = iter([0.0, 5.0, 20.0, 25.0, 4000.0])
    monkeypatch.setattr(
        "cochsep.runtime.progress.time", SimpleNamespace(monotonic=lambda: next(clock))
    )
    monkeypatch.setenv("TTY_COMPATIBLE", "0")
    with Meter("Separating", files=9, work=8) as meter:
        for ends_file, failed in [(True, 0), (False, 0), (True, 0), (True, 1)]:
            meter.advance(300.0, 1, ends_file, failed)
    assert capsys.readouterr().err.splitlines() == [
        "Separating: 1/9 files, 30.0x real time, 0:01:00 left",
        "Separating: 3/9 files, 1 failed, 0.3x real time, 1:06:40 left",
    ]


def test_a_terminal_gets_a_bar(monkeypatch, capsys):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    with Meter("Separating", files=2, work=2) as meter:
        meter.advance(1.0, 1, True, 0)
    shown = capsys.readouterr().err
    assert "━" in shown
    assert "1/2 files" in shown
