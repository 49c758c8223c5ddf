"""Seeded partitions of speakers."""

import hashlib
from collections.abc import Collection, Iterable


def shuffled(speakers: Iterable[str], seed: int, purpose: str) -> list[str]:
    """Order speakers by a seeded hash, so that the order does not depend on how they were found."""
    return sorted(set(speakers), key=lambda s: hashlib.sha256(f"{purpose}/{seed}/{s}".encode()).digest())


def hold_out(
    speakers: Iterable[str], count: int, seed: int, purpose: str, avoid: Collection[str] = ()
) -> tuple[list[str], list[str]]:
    """Split off ``count`` speakers, taking those in ``avoid`` last. Returns (kept, held out)."""
    order = sorted(shuffled(speakers, seed, purpose), key=lambda speaker: speaker in avoid)
    return sorted(order[count:]), sorted(order[:count])
