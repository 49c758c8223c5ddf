"""The labelled units of many mixtures, which stay in the cache until a few channels are needed."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from cochsep.corpora.mixing import MixturePlan
from cochsep.errors import CorpusError
from cochsep.store.digests import digest
from cochsep.svm.bank import SvmBank
from cochsep.svm.grid_search import Units, evenly_spread
from cochsep.tasks.unvoiced.batched import over_mixtures
from cochsep.tasks.unvoiced.cached import CachedMixture, FeatureStore, Known, PitchSource


class StoredUnits:
    """The units of the frames in which ``source`` finds one pitch. It is a ``UnitSource``.

    With the sources' pitch these are the UV frames. With a tracker they are the frames that a model
    will really classify, and units of those that it got wrong are labelled 0, as in the ideal mask.

    Attributes:
        labels: Boolean ``(channels, units)``.
        folds: The fold of each of the two talkers, ``(units, 2)``.
        mixtures: A view of each of ``plans``.
        key: A digest of all that the units depend on.
    """

    def __init__(
        self,
        store: FeatureStore,
        plans: Sequence[MixturePlan],
        source: PitchSource,
        folds: Mapping[str, int] | None = None,
        limit: int | None = None,
    ) -> None:
        """Compute whatever the cache lacks.

        Args:
            store: The features.
            plans: The mixtures.
            source: The pitch.
            folds: Each speaker's fold; others get -1.
            limit: Keep at most this many frames, and at most twice an even share from a mixture.
        """
        self.source = source

        def label(mixture: CachedMixture) -> tuple[Known, Tensor]:
            mixture.prepare(source)
            return mixture.known, mixture.truth.mask[:, mixture.pitch(source).frames]

        found = over_mixtures(store, plans, source, "Computing features", lambda _: label)
        known, labels = [pair[0] for pair in found], [pair[1] for pair in found]
        self.mixtures = [CachedMixture(store, *pair) for pair in zip(plans, known, strict=True)]
        counts = [marks.shape[1] for marks in labels]
        if not any(counts):
            raise CorpusError(
                f"No frame of {len(plans)} mixtures has exactly one pitch. Are they speech?"
            )
        self._kept = _choose(counts, limit)
        self.labels = torch.cat([labels[i][:, kept] for i, kept in enumerate(self._kept)], 1)
        talkers = [[(folds or {}).get(name, -1) for name in plan.speakers] for plan in plans]
        self.folds = torch.tensor([pair or [-1, -1] for pair in talkers]).repeat_interleave(
            torch.tensor([len(kept) for kept in self._kept]), 0
        )
        described = store.front_end_key, store.truth_key, [key for _, key in store.features]
        mixtures = [mixture.plan_key for mixture in self.mixtures]
        self.key = digest(described, source.key, mixtures, talkers, limit)

    def read(self, channels: Sequence[int]) -> Units:
        """Load these channels' units onto the CPU."""
        features, first = torch.empty(0), 0
        for mixture, kept in zip(self.mixtures, self._kept, strict=True):
            if len(kept):
                values = mixture.features(self.source, channels)[:, kept]
                mixture.release()
                if not first:
                    features = values.new_empty(len(channels), len(self.folds), values.shape[-1])
                features[:, first : first + len(kept)] = values
                first += len(kept)
        return Units(features, self.labels[list(channels)], self.folds)

    @torch.no_grad()
    def decisions(self, svms: SvmBank) -> Tensor:
        """Give a bank's decision values, ``(channels, units)``, reading a mixture at a time."""
        values = []
        for mixture, kept in zip(self.mixtures, self._kept, strict=True):
            values.append(mixture.decisions(svms, self.source)[:, kept])
            mixture.release()
        return torch.cat(values, 1)


def _choose(counts: Sequence[int], limit: int | None) -> list[Tensor]:
    """Give the indices of the frames to keep from each mixture."""
    share = None if limit is None else -(-2 * limit // len(counts))
    offered = [evenly_spread(count, share) for count in counts]
    sizes = [len(indices) for indices in offered]
    taken = torch.zeros(sum(sizes), dtype=torch.bool)
    taken[evenly_spread(len(taken), limit)] = True
    return [indices[marks] for indices, marks in zip(offered, taken.split(sizes), strict=True)]
