"""``cochsep cache``."""

from cochsep.cli.schemas.cache import CacheJob
from cochsep.store.cache import Cache


def run(job: CacheJob) -> None:
    """Say where the cache is and what it holds, after clearing it if asked."""
    cache = Cache(job.cache)
    if job.clear:
        print(f"Freed {cache.clear(job.unused_days * 86_400) / 1e6:,.1f} MB")
    usage = cache.usage()
    print(f"{job.cache.absolute()}: {sum(size for _, size in usage.values()) / 1e6:,.1f} MB")
    for kind, (count, size) in usage.items():
        print(f"  {kind:<20}{count:>8,} entries{size / 1e6:>12,.1f} MB")
