"""The keys of ``cochsep mix``."""

from dataclasses import dataclass, field

from cochsep.cli.schemas.shared import CorpusJob, NoiseJob
from cochsep.settings import MixingSettings, NoisyMixingSettings


@dataclass(frozen=True, kw_only=True)
class MixJob(CorpusJob):
    """``cochsep mix``."""

    task: str = "unvoiced"
    seed: int = 0
    mixing: MixingSettings = field(default_factory=lambda: MixingSettings(count=60))


@dataclass(frozen=True, kw_only=True)
class MixStopsJob(NoiseJob):
    """``cochsep mix task=stops``."""

    task: str = "stops"
    seed: int = 0
    mixing: NoisyMixingSettings = field(default_factory=NoisyMixingSettings)
