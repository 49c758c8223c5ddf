"""The settings of the refiner, and of the scenes that it learns from."""

from dataclasses import dataclass

from cochsep.settings.checks import require, require_range
from cochsep.settings.keys import no_effect
from cochsep.settings.shared import Schedule, schedule_keys

SEVERAL_TALKERS = ("solo_share", "turns_share", "level_spread_db")
"""The scenes' settings that need more than one talker."""


@dataclass(frozen=True)
class RefinerSettings(Schedule):
    """The refiner's size, and its training when ``train`` is set.

    A model has this stage only if it is ``enabled``. With a ``cell_width``, it convolves the
    spectrogram's single cells, which costs more and tells talkers' harmonics apart.
    """

    enabled: bool = False
    train: bool = False
    window_samples: int = 640
    band_width: int = 32
    frame_width: int = 128
    cell_width: int = 0
    steps: int = 3000
    uses: int = 5
    learning_rate: float = 0.006

    def __post_init__(self) -> None:
        self._check("refiner.", "band_width", "frame_width")
        require_range("refiner.", self, 0, 1024, "cell_width")
        window = self.window_samples
        fits = window in range(384, 2049, 128)
        require(fits, "refiner.window_samples", window, "a multiple of 128, from 384 to 2048")
        trainable = self.enabled or not self.train
        require(trainable, "refiner.train", "true", "false unless refiner.enabled=true")

    @property
    def unused(self) -> dict[str, str]:
        """See ``no_effect``."""
        sizes = [f"refiner.{name}" for name in vars(self) if name != "enabled"]
        schedule = schedule_keys("refiner")
        absent = no_effect("without refiner.enabled=true", *sizes, when=not self.enabled)
        return absent | no_effect("without refiner.train=true", *schedule, when=not self.train)


@dataclass(frozen=True)
class SceneSettings:
    """Training scenes. Each ``share`` is the part of them that has that property.

    Attributes:
        reverberant_share: In a room, if there are any.
        narrow_share: With a band limit, such as a telephone's.
        coded_share: Through a telephone's codec, whose artefacts count as part of the speech.
        clean_share: Without noise.
        silent_share: Without speech.
        sung_share: Of the voices, those that are made to sing or to hold a vowel.
        whispered_share: Of the voices, those that are made to whisper.
        rumble_share: With rumble or a drifting offset, besides any other noise.
        solo_share: With only one of several talkers.
        turns_share: With talkers who take turns.
        level_spread_db: The standard deviation of a talker's level, when there are several.
        lowest_snr_db: The SNR is likeliest here, and grows rarer up to ``highest_snr_db``.
    """

    reverberant_share: float = 0.2
    narrow_share: float = 0.12
    clean_share: float = 0.06
    silent_share: float = 0.02
    solo_share: float = 0.1
    turns_share: float = 0.15
    level_spread_db: float = 2.5
    lowest_snr_db: float = -5.0
    highest_snr_db: float = 42.0
    sung_share: float = 0.0
    whispered_share: float = 0.0
    rumble_share: float = 0.0
    coded_share: float = 0.0

    def __post_init__(self) -> None:
        require_range("scenes.", self, 0, 1, *(name for name in vars(self) if "share" in name))
        require_range("scenes.", self, 0, 20, "level_spread_db")
        require_range("scenes.", self, -100, 100, "lowest_snr_db")
        require_range("scenes.", self, self.lowest_snr_db, 100, "highest_snr_db")


TWO_TALKERS = SceneSettings(
    reverberant_share=0.18,
    narrow_share=0.15,
    clean_share=0.65,
    silent_share=0.005,
    solo_share=0.05,
    turns_share=0.05,
    lowest_snr_db=5.0,
)
"""Most scenes of two talkers are clean and overlap throughout, since those are hard enough."""
