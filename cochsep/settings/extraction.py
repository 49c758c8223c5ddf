"""The filterbank of ``cochsep features``."""

from dataclasses import dataclass

from cochsep.settings.shared import BankSettings

GF_CHANNELS = 64
"""The usual number of channels under a gammatone feature and its cepstra."""


@dataclass(frozen=True)
class FeatureBank:
    """A bank whose number of channels may be left to each feature's usual one."""

    channels: int | None = None
    low_hz: float = BankSettings.low_hz
    high_hz: float = BankSettings.high_hz

    def __post_init__(self) -> None:
        self.settings()  # This checks the values.

    def settings(self, usual_channels: int = BankSettings.channels) -> BankSettings:
        """Give a feature's bank. Unless the user chose a number, it has the usual channels."""
        channels = usual_channels if self.channels is None else self.channels
        return BankSettings(channels, self.low_hz, self.high_hz)
