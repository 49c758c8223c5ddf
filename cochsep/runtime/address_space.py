"""The limit that ``ulimit -v`` and some schedulers set on virtual memory, read without torch."""

import math
import re
from pathlib import Path

from cochsep.errors import CochsepError

_LIMITS, _STATUS = Path("/proc/self/limits"), Path("/proc/self/status")
_LEAST_FREE_BYTES = 2**27  # glibc reserves this much for a moment as each thread starts.
_UNMAPPED = "failed to map segment"  # What Linux says of a library for which there is no room.


def _number(path: Path, label: str) -> float:
    found = re.search(rf"{label}\s+(\d+)", path.read_text()) if path.exists() else None
    return int(found[1]) if found else math.inf


def _bytes(label: str) -> float:
    return 1024 * _number(_STATUS, label)


def _limit_bytes() -> float:
    return _number(_LIMITS, "Max address space")


def is_nearly_full(error: Exception) -> bool:
    """Say whether there is a limit, and the process has come close enough to cause an error."""
    if (limit := _limit_bytes()) == math.inf:
        return False
    return _UNMAPPED in str(error) or limit - _bytes("VmPeak:") < _LEAST_FREE_BYTES


def too_little() -> CochsepError:
    """Give the error for a job that has run out of memory."""
    if (limit := _limit_bytes()) == math.inf:
        return CochsepError("Memory ran out. Free some, and run the same command again.")
    return CochsepError(
        f"Memory ran out at this job's limit of {limit / 1e9:.1f} GB of virtual memory "
        "(ulimit -v), of which torch can take over 3 GB. Raise the limit, and the same command "
        "will go on from the work that is finished."
    )


def require_room() -> None:
    """Raise a clear error if OpenMP could not start its threads, which would abort Python."""
    if (limit := _limit_bytes()) < math.inf and limit - _bytes("VmSize:") < _LEAST_FREE_BYTES:
        raise too_little()
