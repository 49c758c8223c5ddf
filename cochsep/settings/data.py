"""The keys that say which recordings a job works on. Each task extends them."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, TypeVar

from cochsep.errors import ConfigError
from cochsep.settings.checks import require
from cochsep.settings.keys import key, no_effect, only_for
from cochsep.settings.mixing import MixingSettings
from cochsep.settings.shared import TaskSettings

TESTING = ("mix", "evaluate")
"""The verbs that make test mixtures."""

MORE = ("more_speech", "more_noise", "more_rooms")
"""The keys that only add to a network's training scenes."""

Settings = TypeVar("Settings", bound=TaskSettings)


def folders_of(value: Any) -> list[Path]:
    """Give the paths in a key that takes one or a list."""
    listed = value if isinstance(value, list) else [value]
    return [Path(str(folder)) for folder in listed if folder is not None]


@dataclass(frozen=True, kw_only=True)
class Data:
    """Speech to mix, or mixtures.

    Attributes:
        corpus: A tree of speaker folders, or a list of trees.
        speaker_level: The depth of the speakers' folders, if it cannot be found automatically.
        mixtures: A premixed set, in place of a corpus.
        noise: A tree of noise recordings, to add to the corpus's mixtures.
        rooms: A tree of impulse responses, to play them through.
        more_speech: A tree of speakers or a list of trees, for the networks' scenes alone.
        more_noise: A tree of noises or a list of trees, for those scenes alone.
        more_rooms: The same for impulse responses.
        start: A model whose networks are trained further or kept, in place of new or bundled ones.
        estimates: Another system's files, to be scored in place of a model.
        seed: The seed of the test mixtures.
        mixing: How the test mixtures are made.
    """

    corpus: Any = key(role="data")
    speaker_level: int | None = None
    mixtures: Path | None = key(role="data")
    noise: Path | None = key(role="data")
    rooms: Path | None = key(role="data")
    more_speech: Any = key(role="data")
    more_noise: Any = key(role="data")
    more_rooms: Any = key(role="data")
    start: Path | None = None
    estimates: Path | None = key(role="system")
    seed: int = 0
    mixing: MixingSettings = key(factory=lambda: MixingSettings(count=60))

    def __post_init__(self) -> None:
        if bool(self.roots) == (self.mixtures is not None):
            raise ConfigError(
                "Give either corpus= or mixtures=. Only train and evaluate take mixtures=."
            )
        self._only_with_corpus("noise", "rooms", *MORE)
        level = self.speaker_level
        require(level is None or level > 0, "speaker_level", level, "at least 1")
        default = next(one.default_factory for one in fields(self) if one.name == "mixing")
        if self.mixtures is not None and callable(default) and self.mixing != default():
            raise ConfigError(
                "mixing.* goes with corpus=. A premixed set is scored whole, as it is."
            )

    def _only_with_corpus(self, *names: str) -> None:
        for name in names:
            if getattr(self, name) is not None and self.mixtures is not None:
                raise ConfigError(f"{name}= goes with corpus=. A premixed set is used as it is.")

    @property
    def unused(self) -> dict[str, str]:
        """See ``no_effect``."""
        seed = ["seed"] if self.seed else []  # In training, that key is the model's.
        return (
            only_for(["train", "evaluate"], "mixtures")
            | only_for(["train"], *MORE, "start")
            | only_for(["evaluate"], "estimates")
            | only_for(TESTING, "seed", "mixing")
            | no_effect("with mixtures=", "speaker_level", *seed, when=self.mixtures is not None)
            | no_effect("with estimates=", "allow_heard", when=self.estimates is not None)
            | no_effect("without noise=", "mixing.noise_snr_db", when=self.noise is None)
        )

    @property
    def roots(self) -> list[Path]:
        """The corpus's folders."""
        return folders_of(self.corpus)

    def for_training(self, settings: Settings) -> Settings:
        """Give the settings to train with, as this data changes them."""
        return settings

    def for_scoring(self, settings: Settings) -> Settings:
        """Give a stored model's settings as these keys change them."""
        return settings
