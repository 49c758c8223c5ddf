import subprocess
import sys

import pytest

from tests.batch.test_files import put
from tests.conftest import complaints

_CRAMPED = """
import re, resource, sys
import cochsep.cli.separate
from cochsep.cli.main import main
used = 1024 * int(re.search(r"VmSize:\\s+(\\d+)", open("/proc/self/status").read())[1])
resource.setrlimit(resource.RLIMIT_AS, (used + 2**26,) * 2)
sys.exit(main())
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
@pytest.mark.parametrize(
    "start",
    [["sh", "-c", 'ulimit -v 400000; exec "$0" -m cochsep "$@"'], [sys.executable, "-c", _CRAMPED]],
    ids=["as torch loads", "after that"],
)
def test_a_limit_on_virtual_memory_is_named(start, tmp_path):
    put(tmp_path / "a.wav")
    command = [*start, *[sys.executable] * (start[0] == "sh"), "separate"]
    command += [f"input={tmp_path}/a.wav", f"output={tmp_path}/o", "device=cpu"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    (line,) = complaints(done.stderr)
    assert (done.returncode, "ulimit -v" in line) == (1, True)
