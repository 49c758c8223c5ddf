"""The unvoiced separator. ``UnvoicedModel.forward`` holds the 2012 paper's five steps."""

from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor

from cochsep.auditory.periphery import Periphery
from cochsep.errors import ModelError
from cochsep.features.feature_set import Frontend
from cochsep.inference.chunks import Chunking
from cochsep.inference.model import Model, Parts
from cochsep.inference.separation import Separation
from cochsep.settings.own_code import require_trust
from cochsep.svm.bank import SvmBank
from cochsep.svm.smoothing import continues, smoothed
from cochsep.svm.thresholds import graded_mask
from cochsep.tasks.unvoiced.analyser import Analyser, Description
from cochsep.tasks.unvoiced.custom import CustomClassifier, load_classifier
from cochsep.tasks.unvoiced.settings import UnvoicedSettings

_LIGHT = {"periphery", "network", "learned", "grouping", "refiner", "tracks"}
_FEW_VECTORS = 512
_FEATURE_REACH_FRAMES = 50  # The GFCC's is longest: 40, by two banks, a low-pass and the deltas.


class UnvoicedModel(Model):
    """Estimate the mask of the unpitched talker in frames with one pitch, and resynthesise it."""

    source_names: ClassVar[tuple[str, ...]] = ("unvoiced",)
    extracted_names = ("unvoiced",)
    has_decisions = True

    def __init__(self, analyser: Analyser, svms: SvmBank) -> None:
        super().__init__(analyser.bank)
        self.analyser = analyser
        self.svms = svms
        light = set(analyser.settings.computations) <= _LIGHT
        self.heavy = not light or bool(analyser.settings.features.custom)
        if self.heavy:  # Its responses and features then stay small enough to reuse memory.
            self.cpu_batch_s = 6
        self.skips_context = analyser.network is None and not analyser.settings.features.custom

    def chunking(self, chunk_s: float | None = None) -> Chunking:
        """The fitted tracker holds no correlograms, which leaves room for longer chunks."""
        settings = self.analyser.settings
        lean = settings.pitch.salience == "fitted" and not settings.pitch.uses_tandem
        roomy = chunk_s is None and lean and not settings.features.custom
        return super().chunking(30.0 if roomy else chunk_s)

    def parts(self) -> Parts:
        """See ``Model``."""
        if isinstance(self.svms, CustomClassifier):
            return {**self.svms.parts(), **self.analyser.parts()}
        return {"svm": self.svms.tensors(), **self.analyser.parts()}

    def forward(
        self, waveform: Tensor, lengths: Tensor, pitch_hz: Tensor | None, kept: range | None = None
    ) -> Separation:
        """See ``Model``. Only the tracker needs what lies far from the ``kept`` frames."""
        # 1. Divide the mixture into units.
        periphery = Periphery(self.bank, waveform, lengths)
        whole = Frontend(periphery)
        # 2. Track up to two pitches.
        pitch_hz = self.analyser.track(whole) if pitch_hz is None else pitch_hz
        pitch_hz = pitch_hz * periphery.valid_frames[:, None]
        # 3. Describe each unit of the frames that have one pitch.
        near, frames = _around(kept, whole)
        units = self.analyser(near, pitch_hz[..., frames.start : frames.stop])
        # 4. Let each channel's SVM decide whether the unpitched talker is the stronger there.
        far = frames.start, pitch_hz.shape[-1] - frames.stop
        margins = F.pad(self.classify(units), far, value=torch.nan)
        # 5. Turn the chosen units back into sound.
        mask = graded_mask(margins, self.svms.threshold, self.analyser.settings.mask_levels)
        sources = {"unvoiced": self.resynthesis(periphery.centred, mask)}
        return Separation(
            sources, {"unvoiced": mask}, pitch_hz=pitch_hz, decisions={"unvoiced": margins}
        )

    def decide(self, frontend: Frontend, pitch_hz: Tensor | None) -> tuple[Tensor, Tensor]:
        """Run steps 2 to 4. Give the margins, and the pitch, which is tracked unless given."""
        units = self.analyser(frontend, pitch_hz)
        return self.classify(units), units.pitch_hz

    def classify(self, units: Description) -> Tensor:
        """Give the SVMs' outputs less their thresholds, ``(batch, channels, frames)``, or NaN."""
        (_, frames, features), threshold = units, self.svms.threshold[:, None]
        if (size := features.shape[-1]) != self.svms.mean.shape[1]:
            raise ModelError(
                f"The model was trained on {self.svms.mean.shape[1]} features, and its "
                f"features.custom now make {size}. Train it again."
            )
        linked, reach = continues(frames), self.analyser.settings.svm.smoothing
        if frames.device.type == "cpu" or self.svms.weights.shape[1] > _FEW_VECTORS:
            margins = features.new_full(features.shape[:-1], torch.nan)
            values = smoothed(self.svms(features[:, frames]), linked[frames], reach)
            margins[:, frames] = values - threshold
        else:  # Picking the frames would make the host wait, which costs more than deciding all.
            values = smoothed(self.svms(features.flatten(1, 2)), linked.flatten(), reach)
            margins = (values - threshold).view(features.shape[:-1]).where(frames, torch.nan)
        return margins.transpose(0, 1)


def _around(kept: range | None, whole: Frontend) -> tuple[Frontend, range]:
    """Cut out the frames that the ``kept`` ones' features depend on, and say which they are."""
    count = whole.periphery.valid_frames.shape[1]
    if kept is None or len(kept) == count:
        return whole, range(count)
    first = max(0, kept.start - _FEATURE_REACH_FRAMES)
    near = whole.periphery.between(first, kept.stop + _FEATURE_REACH_FRAMES)
    return Frontend(near), range(first, first + near.valid_frames.shape[1])


def load(settings: UnvoicedSettings, parts: Parts) -> UnvoicedModel:
    """Rebuild a model from what its ``parts`` gave."""
    custom = settings.custom
    require_trust([custom, *settings.features.custom.values()])
    svms = load_classifier(custom, parts) if custom else SvmBank.from_tensors(parts["svm"])
    if settings.tracks.enabled:  # It builds on talkers, which builds on this module.
        from cochsep.tasks.unvoiced.accurate.model import AccurateModel, TrackAnalyser

        model: UnvoicedModel = AccurateModel(TrackAnalyser(settings, parts), svms)
    else:
        model = UnvoicedModel(Analyser(settings), svms)
    model.analyser.load_parts(parts)
    return model
