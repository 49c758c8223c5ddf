"""The stages that the manual offers from Python, on a small filterbank."""

import torch
from torch import Tensor, nn

from cochsep.auditory.correlogram import autocorrelation, envelope
from cochsep.auditory.gammatone import GammatoneBank
from cochsep.auditory.haircell import hair_cell
from cochsep.auditory.masks import Resynthesis
from cochsep.auditory.periphery import Periphery
from cochsep.features.ams import ams_features
from cochsep.features.gfcc import UnitGfcc
from cochsep.features.pitch_based import pitch_features
from cochsep.network.network import Network
from cochsep.pitch.correlogram_salience import CorrelogramSalience
from cochsep.pitch.network_salience import network_salience
from cochsep.pitch.tracker import PitchTracker
from cochsep.runtime.compute import seeded, true_float32
from cochsep.settings import BankSettings, NetworkSettings, PitchSettings


class Stages(nn.Module):
    """Gives each stage's output by name."""

    def __init__(self) -> None:
        super().__init__()
        self.bank = GammatoneBank(**vars(BankSettings(16)))
        self.resynthesis, self.gfcc = Resynthesis(self.bank), UnitGfcc()
        with seeded(0):
            self.network = Network(self.bank, NetworkSettings()).eval()
        self.salience = CorrelogramSalience(PitchSettings())
        self.tracker = PitchTracker(64, PitchSettings(max_step=3, jump=0.01))

    @torch.no_grad()
    def forward(self, wave: Tensor) -> dict[str, Tensor]:
        """Take ``(batch, samples)``."""
        with true_float32(wave.device):
            periphery = Periphery(self.bank, wave)
            response, energy = periphery.response, self.bank.cochleagram(wave)
            learned = self.network(self.network.cues(periphery), periphery.valid_frames)
            salience = network_salience(learned, PitchSettings())
            pitch_hz = self.tracker(salience, periphery.audible_frames)
            return {
                "filterbank": response,
                "cochleagram": energy,
                "envelope": envelope(response),
                "autocorrelation": autocorrelation(response),
                "hair cell": hair_cell(1e3 * response),
                "resynthesis": self.resynthesis(wave, energy / energy.max()),
                "network": learned.salience,
                "tracker": pitch_hz,
                "saliences": self.salience(periphery).one,
                "pitch features": pitch_features(response, torch.full_like(pitch_hz[:, 0], 130.0)),
                "GFCC": self.gfcc(response),
                "AMS": ams_features(response),
            }
