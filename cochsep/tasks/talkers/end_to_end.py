"""Train the pitch network, the grouping network and the refiner jointly."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from cochsep.auditory.periphery import Periphery
from cochsep.corpora.mixing import Mixture
from cochsep.errors import ConfigError
from cochsep.learning.losses import pitch_loss
from cochsep.learning.refiner_training import Wanted, refiner_loss
from cochsep.network.cues import Cues
from cochsep.network.network import NetworkOutput
from cochsep.network.refiner import RefinerOutput
from cochsep.network.refiner_cues import Cells
from cochsep.pitch.network_salience import network_salience
from cochsep.runtime.compute import no_autocast
from cochsep.runtime.nested import each_tensor
from cochsep.scenes.rendering import SceneSpec, render
from cochsep.tasks.talkers.conditioning import talker_conditioning
from cochsep.tasks.talkers.grouping import Grouping
from cochsep.tasks.talkers.losses import Target, grouping_loss, make_target
from cochsep.tasks.talkers.model import GroupingModel
from cochsep.tasks.talkers.streams import describe_streams, follow_contours, swap_where

_PITCH_WEIGHT = 3.0  # The tracker passes no gradient, so only this term trains the pitch.
_WEIGHT_PER_DB = 0.5


class Given(NamedTuple):
    """The networks' inputs for a batch of mixtures."""

    cues: Cues
    cells: Tensor
    audible: Tensor


class Answers(NamedTuple):
    """Each network's output for a batch."""

    front_output: NetworkOutput
    grouping: Grouping
    refined: RefinerOutput


class ChainTarget(NamedTuple):
    """The grouping's target, and each talker's pitch."""

    target: Target
    pitch_hz: Tensor


class Chain(nn.Module):
    """A model's three networks, and the fixed steps between them, which stay in float32."""

    def __init__(self, model: GroupingModel) -> None:
        super().__init__()
        self._pitch = model.settings.unvoiced.pitch
        if self._pitch.salience != "network" or self._pitch.uses_tandem:
            raise ConfigError("end_to_end=true needs an unvoiced= model with pitch=network.")
        assert model.refiner is not None
        self.front, self.grouping, self.refiner = model.front, model.network, model.refiner
        self.bank, self.resynthesis = model.bank, model.resynthesis
        self.tracker = model.unvoiced.analyser.tracker

    def prepare(self, spec: SceneSpec) -> tuple[Given, ChainTarget]:
        """Give the input and the target."""
        scene = render(spec)
        mixture = Mixture(scene.mixture, scene.talkers)
        periphery = Periphery(self.bank, mixture.waveform)
        cues, cells = self.front.cues(periphery), self.refiner.cues.of_mixture(periphery)
        truth = ChainTarget(make_target(mixture, self.bank), spec.pitch_hz)
        return Given(cues, cells, periphery.audible_frames), truth

    def forward(self, given: Given) -> Answers:
        """Run on a batch without padding."""
        cues, device = given.cues, given.cells.device
        front_output = each_tensor(Tensor.float, self.front(cues))
        pitch_hz = self._track(front_output, given.audible)
        with no_autocast(device):
            streams = describe_streams(self.front.cues, cues, front_output, pitch_hz)
        grouping = each_tensor(Tensor.float, self.grouping(streams))
        with no_autocast(device):
            pitch_hz = swap_where(pitch_hz, grouping.order[:, None] < 0)
            sources = self.refiner.cues.of_sources(talker_conditioning(cues, grouping, pitch_hz))
        return Answers(front_output, grouping, self.refiner(Cells(given.cells, sources)))

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    @torch.no_grad()
    def _track(self, front_output: NetworkOutput, audible: Tensor) -> Tensor:
        with no_autocast(audible.device):
            return follow_contours(
                self.tracker(network_salience(front_output, self._pitch), audible)
            )

    def loss(self, answers: Answers, truth: ChainTarget) -> dict[str, Tensor]:
        """Give all three networks' loss terms, so that the pitch and masks stay valid outputs."""
        last = refiner_loss(answers.refined, Wanted(*truth.target.mixture))
        return {
            "pitch": _PITCH_WEIGHT * pitch_loss(answers.front_output, truth.pitch_hz),
            **grouping_loss(answers.grouping, truth.target, self.resynthesis),
            **{f"last_{name}": _WEIGHT_PER_DB * term for name, term in last.items()},
        }
