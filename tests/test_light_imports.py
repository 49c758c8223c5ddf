import subprocess
import sys


def test_loading_a_model_needs_no_library_for_audio_files():
    code = "import sys, cochsep; cochsep.Separator.load(task='stops'); print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert "torch" in done.stdout.split()
    assert {"av", "soundfile"}.isdisjoint(done.stdout.split())
