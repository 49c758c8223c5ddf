"""``cochsep cache``."""

from cochsep.settings.verbs import CacheKeys
from cochsep.store.cache import LIMIT_VARIABLE, Cache, cache_limit_bytes


def run(keys: CacheKeys) -> None:
    """Say where the cache is and what it holds, after clearing it if asked."""
    cache = Cache(keys.cache)
    if keys.clear:
        print(f"Freed {cache.clear(keys.unused_days * 86_400) / 1e6:,.1f} MB")
    usage = cache.usage()
    print(f"{keys.cache.absolute()}: {sum(size for _, size in usage.values()) / 1e6:,.1f} MB")
    for kind, (count, size) in usage.items():
        print(f"  {kind:<20}{count:>8,} entries{size / 1e6:>12,.1f} MB")
    print(f"Jobs keep it within {cache_limit_bytes() / 1e9:g} GB; {LIMIT_VARIABLE} sets that.")
