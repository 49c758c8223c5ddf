"""Rooms and noises around any task's mixtures: the keys ``rooms=`` and ``noise=``."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import Any

from torch import Tensor

from cochsep.corpora.check import CorpusCheck
from cochsep.corpora.leakage.overlap import describe_noises
from cochsep.corpora.mixing import Mixture, MixturePlan, Source, mix
from cochsep.corpora.noises import excerpt, random_noise, read_noises
from cochsep.corpora.rooms import another_place, in_room, read_rooms
from cochsep.settings.data import Data

_TRAINING_SHARE = 0.5
_TRAINING_SNR_DB = (0.0, 30.0)


def _with_noise(mixture: Mixture, noise: Tensor, snr_db: float) -> Mixture:
    """Add noise ``snr_db`` below the whole mixture. It belongs to neither source."""
    noisy = mix(mixture.waveform, noise, snr_db)
    gain = noisy.sources[0].norm() / mixture.waveform.norm()  # Below 1 if it would have clipped.
    return Mixture(noisy.waveform, gain * mixture.sources)


@dataclass(frozen=True)
class Surrounded:
    """Another plan's mixture in a room, or in noise, or in both."""

    id: str
    plan: MixturePlan
    room: Tensor | None = field(repr=False, compare=False)
    noise: Tensor | None = field(repr=False, compare=False)
    noise_name: str
    noise_snr_db: float
    excerpt_seed: int

    @property
    def speakers(self) -> tuple[str, ...]:
        """See ``MixturePlan``."""
        return self.plan.speakers

    @property
    def sources(self) -> tuple[Source, ...]:
        """The inner plan's sources, and the whole noise."""
        noise = [] if self.noise is None else [Source(self.noise, self.noise_name, is_noise=True)]
        return *self.plan.sources, *noise

    def load(self) -> Mixture:
        """Make the audio. The sources keep their echoes."""
        mixture = self.plan.load()
        if self.room is not None:
            mixture = in_room(mixture, [self.room] * 2)
        if self.noise is None:
            return mixture
        noise = excerpt(self.noise, len(mixture.waveform), Random(self.excerpt_seed))
        return _with_noise(mixture, noise, self.noise_snr_db)


@dataclass(frozen=True)
class Surroundings:
    """Noises and impulse responses, by name. It is false if there are none."""

    noises: Mapping[str, Tensor] = field(default_factory=dict)
    rooms: Mapping[str, Tensor] = field(default_factory=dict)

    @classmethod
    def of(cls, data: Data, corpus_check: CorpusCheck, *, cut: bool = False) -> "Surroundings":
        """Read what a job's keys name. With ``cut``, only parts of long noises are kept."""
        noises = {} if data.noise is None else read_noises(data.noise, corpus_check, cut=cut)
        return cls(noises, read_rooms(data.rooms, corpus_check))

    def __bool__(self) -> bool:
        return bool(self.noises or self.rooms)

    def around(
        self, plans: Sequence[MixturePlan], noise_snr_db: float, seed: int | str
    ) -> Sequence[MixturePlan]:
        """Give every mixture a room and a noise, if there are any."""
        if not self:
            return plans
        rng, names, rooms = Random(f"surroundings/{seed}"), [*self.noises], [*self.rooms.values()]
        placed = []
        for index, plan in enumerate(plans):
            name = names[index % len(names)] if names else ""
            parts = rng.choice(rooms) if rooms else None, self.noises.get(name), name
            placed.append(Surrounded(plan.id, plan, *parts, noise_snr_db, rng.getrandbits(63)))
        return placed

    def vary(self, mixture: Mixture, rng: Random) -> Mixture:
        """Augment a training example: half get a room, and half get noise 0 to 30 dB down."""
        if self.rooms and rng.random() < _TRAINING_SHARE:
            room = rng.choice([*self.rooms.values()])
            mixture = in_room(mixture, [another_place(room, rng) for _ in mixture.sources])
        if self.noises and rng.random() < _TRAINING_SHARE and mixture.waveform.any():
            noise = random_noise([*self.noises.values()], len(mixture.waveform), rng)
            mixture = _with_noise(mixture, noise, rng.uniform(*_TRAINING_SNR_DB))
        return mixture

    def stages(self) -> dict[str, Any]:
        """Give the entry for a card's ``data``, if there is anything to record."""
        heard = {"speakers": [], "marks": "", "rooms": sorted(self.rooms)}
        return {"surroundings": heard | describe_noises(self.noises)} if self else {}
