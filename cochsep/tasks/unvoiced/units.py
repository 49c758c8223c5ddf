"""Turn mixtures into labelled units for the SVMs."""

from collections.abc import Iterator, Mapping, Sequence

import torch

from cochsep.auditory.periphery import Periphery
from cochsep.data.mixing import MixturePlan
from cochsep.errors import CorpusError
from cochsep.progress import progress
from cochsep.svm.training import Units
from cochsep.tasks.unvoiced.model import Analyser
from cochsep.tasks.unvoiced.scoring import find_truth


@torch.no_grad()
def collect_units(
    analyser: Analyser,
    plans: Sequence[MixturePlan],
    folds: Mapping[str, int],
    limit: int | None = None,
) -> Units:
    """Gather, on the CPU, the units of the frames with one pitch.

    With ``training_pitch=reference`` these are Praat's UV frames. With ``tracked`` they are the
    frames that the model will really classify, and units of those that the tracker got wrong are
    labelled 0, as in the ideal mask.

    Args:
        analyser: The front end to describe the units with.
        plans: The mixtures.
        folds: Each speaker's fold; others get -1.
        limit: Keep at most this many frames, and no more than twice an even share from a mixture,
            so that memory does not grow with the corpus.
    """
    share = None if limit is None else -(-2 * limit // len(plans))
    tracked = analyser.settings.training_pitch == "tracked"
    device = analyser.bank.taps.device

    def each() -> Iterator[Units]:
        for plan in progress(plans, "Computing features"):
            mixture = plan.load()
            truth = find_truth(analyser.bank, mixture.sources)
            periphery = Periphery(analyser.bank, mixture.waveform[None].to(device))
            described = analyser(periphery, None if tracked else truth.pitch_hz[None])
            labels = truth.mask[:, described.frames[0]].cpu()
            talkers = torch.tensor([folds.get(speaker, -1) for speaker in plan.speakers])
            yield Units(
                described.features.cpu(), labels, talkers.expand(labels.shape[1], 2)
            ).at_most(share)

    features, labels, talkers = zip(*each(), strict=True)
    units = Units(torch.cat(features, 1), torch.cat(labels, 1), torch.cat(talkers))
    if not len(units.folds):
        raise CorpusError(
            f"No frame of {len(plans)} mixtures has exactly one pitch. Are they speech?"
        )
    return units.at_most(limit)
