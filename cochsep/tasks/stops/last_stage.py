"""Give the stops task its last stage, which recovers all of the speech."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from torch import Tensor

from cochsep.learning.refining import refiner_course
from cochsep.learning.scenes import Scenes
from cochsep.learning.speech_pool import SpeechPool, corpora_of
from cochsep.learning.trainer import DEVELOPMENT_MINUTES, train_network
from cochsep.tasks.stops.model import NetworkModel


class Material(NamedTuple):
    """What scenes are made of."""

    roots: Sequence[Path]
    speech: Mapping[str, Sequence[Path]]
    noises: Mapping[str, Tensor]
    rooms: Mapping[str, Tensor]

    def split(
        self, speakers: Collection[str], noises: Collection[str]
    ) -> tuple["Material", "Material"]:
        """Give the part to learn from, and the part with these speakers and noises."""
        kept, held = (
            self._replace(
                speech={k: v for k, v in self.speech.items() if (k in speakers) == out},
                noises={k: v for k, v in self.noises.items() if (k in noises) == out},
            )
            for out in (False, True)
        )
        return kept, held


def train_refiner(model: NetworkModel, kept: Material, held: Material, output: Path) -> None:
    """Train the model's last stage in place."""
    settings = model.settings
    assert model.refiner is not None

    def scenes(material: Material, minutes: int) -> Scenes:
        pool = SpeechPool(material.speech, corpora_of(material.speech, material.roots), minutes)
        noises, rooms = list(material.noises.values()), list(material.rooms.values())
        return Scenes(pool, noises, rooms, settings.scenes)

    both = scenes(kept, settings.refiner.minutes), scenes(held, DEVELOPMENT_MINUTES)
    earlier = settings.bank, model.network.state_dict()
    course = refiner_course(model.refiner, settings.refiner, model.bank, model.hints, both, earlier)
    train_network(course, settings.refiner, settings.seed, output)
