"""The fixed inputs of the network: unit energies, harmonic stacks and periodicities."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cochsep.auditory.frames import (
    HOP_SAMPLES,
    SAMPLE_RATE,
    frame_sums,
    hop_sums,
    local_mean,
    windows,
)
from cochsep.auditory.gammatone import GammatoneBank
from cochsep.auditory.periphery import CHANNELS_PER_BAND, ENVELOPE_HOP_SAMPLES, Periphery
from cochsep.runtime.compute import cache_size, product

PITCH_BINS = 64
LOWEST_PITCH_HZ = 73.0
OCTAVES_PER_BIN = math.log2(510.0 / LOWEST_PITCH_HZ) / (PITCH_BINS - 1)
STATISTICS_RADIUS_FRAMES = 60

_STEPS_PER_BIN = 4
_FFT_SIZE = 2048
_SPECTRUM_BINS = 512  # Up to 4 kHz, so that 8 kHz sources give the same pitch cues.
_WINDOW_SAMPLES = (640, 1024)
_OCTAVE_BINS = (64, 64, 128, 256)
# Twice each band's width times the range of periods, plus a margin.
_COMB_RANKS = (24, 24, 40, 64, 112)
_HARMONICS = 20  # Multiples of half the pitch, so that valleys are seen as well as peaks.
_ENVELOPE_WINDOW = 64
_ENVELOPE_GROUPS = 4

CANDIDATE_CUES = len(_WINDOW_SAMPLES) * (_HARMONICS + len(_OCTAVE_BINS) + 1) + _ENVELOPE_GROUPS
BAND_CUES = 4 * CHANNELS_PER_BAND + 4
ONSET_CUES = 6
PITCHED_CUES = 3 * CHANNELS_PER_BAND + 1


def bin_to_hz(position: Tensor) -> Tensor:
    """Convert a place on the logarithmic pitch grid to Hz."""
    return LOWEST_PITCH_HZ * torch.exp2(position * OCTAVES_PER_BIN)


def hz_to_bin(pitch_hz: Tensor) -> Tensor:
    """Convert Hz to a place on the pitch grid; 0 Hz is minus infinity."""
    return torch.log2(pitch_hz / LOWEST_PITCH_HZ) / OCTAVES_PER_BIN


class Cues(NamedTuple):
    """The network's inputs. Every tensor starts with the axes ``(batch, frames)``."""

    candidates: Tensor
    """Evidence for each pitch, ``(..., bins, CANDIDATE_CUES)``."""
    bands: Tensor
    """Level and modulation, ``(..., bands, BAND_CUES)``, then any onset cues."""
    spectra: Tensor
    """Power in a short and a long window, ``(..., 2, 512)``."""
    channel_power: Tensor
    """The part of that power in each gammatone channel, ``(..., 2, channels)``."""
    tuning: Tensor
    """Where in each bin the pitch would lie: weights ``(..., bins, 4)``."""
    envelope_correlation: Tensor
    """Each band's envelope autocorrelation at each pitch, ``(..., bands, bins)``."""

    def log_energy(self) -> Tensor:
        """Recover each unit's log energy from ``bands``: ``(batch, frames, channels)``."""
        return 4 * self.bands[..., : 4 * CHANNELS_PER_BAND : 4].flatten(2) - 2

    def finer(self, belief: Tensor) -> Tensor:
        """Spread a distribution over pitch bins onto a grid that is four times as fine.

        ``belief`` is ``(batch, frames, bins)``, or ``(batch, sources, frames, bins)``.
        """
        tuning = self.tuning if belief.ndim == 3 else self.tuning[:, None]
        return (belief[..., None] * tuning).flatten(-2)


def _cosines(frequency_hz: Tensor, pitch_hz: Tensor) -> Tensor:
    """Make the matrix that turns a power spectrum into its autocorrelation at each period."""
    return torch.cos(2 * math.pi * frequency_hz[:, None].double() / pitch_hz.double()).float()


def _factors(matrix: Tensor) -> tuple[Tensor, Tensor]:
    """Factor a matrix of low rank into two, with the strongest components first."""
    directions = torch.linalg.eigh(matrix.double().T @ matrix.double()).eigenvectors.flip(1)
    outputs = directions[:, : max(_COMB_RANKS)].T.float()
    return matrix @ outputs.T, outputs


def _places(harmonic_bins: Tensor) -> Tensor:
    """Index each pitch's cues in a frame's joined spectra, periodicities and envelope groups."""
    count = len(_WINDOW_SAMPLES)
    curves = torch.arange(len(_COMB_RANKS) * count).view(-1, count).T.flatten()
    rows = torch.cat([curves, len(curves) + torch.arange(_ENVELOPE_GROUPS)])
    others = count * _SPECTRUM_BINS + PITCH_BINS * rows + torch.arange(PITCH_BINS)[:, None]
    return torch.cat(
        [*(harmonic_bins + n * _SPECTRUM_BINS for n in range(count)), others], 1
    ).flatten()


def _power(spectrum: Tensor) -> Tensor:
    return spectrum.real.square().addcmul_(spectrum.imag, spectrum.imag)


class CueExtractor(nn.Module):
    """Compute the network's inputs from the front end. It has no learned state."""

    places: Tensor
    fine_hz: Tensor
    combs: Tensor
    comb_inputs: Tensor
    comb_outputs: Tensor
    envelope_basis: Tensor
    envelope_combs: Tensor
    channel_gains: Tensor
    channel_combs: Tensor

    def __init__(self, bank: GammatoneBank, *, onsets: bool = False) -> None:
        super().__init__()
        self._onsets = onsets
        pitch_hz = bin_to_hz(torch.arange(PITCH_BINS))
        fine_hz = bin_to_hz((torch.arange(PITCH_BINS * _STEPS_PER_BIN) - 1.5) / _STEPS_PER_BIN)
        bin_hz = SAMPLE_RATE / _FFT_SIZE
        harmonics = pitch_hz[:, None] * torch.arange(1, _HARMONICS + 1) / (2 * bin_hz)
        # Modulation that is slower than any pitch comes from syllables, so it is left out.
        modulation_hz = torch.arange(62.5, 800, 15.625)
        times_s = torch.arange(_ENVELOPE_WINDOW) * ENVELOPE_HOP_SAMPLES / SAMPLE_RATE
        phases = 2 * math.pi * times_s[:, None] * modulation_hz
        combs = _cosines(torch.arange(_SPECTRUM_BINS) * bin_hz, fine_hz)
        by_step = combs.view(-1, PITCH_BINS, _STEPS_PER_BIN).mT.flatten(1)
        inputs, outputs = zip(*map(_factors, [*by_step.split(_OCTAVE_BINS), by_step]), strict=True)
        gains = _power(torch.fft.rfft(bank.taps, _FFT_SIZE))[:, :_SPECTRUM_BINS].T
        gains = gains.float().clamp_min(1e-12).to(combs.device)
        buffers = {
            "comb_inputs": torch.cat(inputs),
            "comb_outputs": torch.stack(outputs),
            "places": _places(harmonics.round().long().clamp_max(_SPECTRUM_BINS - 1)),
            "fine_hz": fine_hz,
            "combs": combs,
            "envelope_basis": torch.stack([phases.cos(), phases.sin()]),
            "envelope_combs": _cosines(modulation_hz, pitch_hz) / _ENVELOPE_WINDOW,
            "channel_gains": gains,
            "channel_combs": combs.T @ (gains / gains.sum(0)),
        }
        for name, value in buffers.items():
            self.register_buffer(name, value, persistent=False)

    def forward(self, periphery: Periphery) -> Cues:
        """Gather the cues that need no pitch."""
        hop_energy, envelopes = periphery.powers
        spectra = _spectra(periphery.waveform)
        modulation, correlation = self._modulation(envelopes)
        periodicity = self._periodicity(spectra)
        groups = [group.mean(-2) for group in correlation.tensor_split(_ENVELOPE_GROUPS, -2)]
        evidence = [
            (spectra + 1e-5).log_().mul_(0.2).add_(0.7).flatten(2),
            *(2 * curves.amax(-2).flatten(2) for curves in periodicity),
            3 * torch.cat(groups, -1),
        ]
        candidates = torch.cat(evidence, -1).flatten(0, 1).index_select(1, self.places)
        in_octaves = torch.stack([curves[:, :, 0] for curves in periodicity[:-1]]).sum(0)
        bands = [_levels(hop_energy, periphery.valid_frames), modulation]
        if self._onsets:
            bands.append(_onsets(envelopes))
        return Cues(
            candidates=candidates.view(*spectra.shape[:2], PITCH_BINS, -1),
            bands=torch.cat(bands, -1),
            spectra=spectra,
            channel_power=product(spectra + 1e-5, self.channel_gains),
            tuning=(8 * in_octaves).softmax(-2).transpose(2, 3),
            envelope_correlation=correlation,
        )

    def pitched(self, cues: Cues, belief: Tensor) -> Tensor:
        """Measure how well each band agrees with a distribution over the pitch.

        Args:
            cues: The output of ``forward``.
            belief: A distribution over pitch bins, ``(batch, frames, bins)``.

        Returns:
            ``(batch, frames, bands, PITCHED_CUES)``: per channel, the autocorrelation at the pitch
            in both windows and the nearness of a harmonic; per band, the envelope's.
        """
        fine = cues.finer(belief)
        combed = (cues.spectra + 1e-5).mul_(product(fine, self.combs.T)[:, :, None])
        nearness = product(fine, self.channel_combs)[:, :, None]
        at_pitch = product(combed, self.channel_gains) / cues.channel_power
        agreement = torch.cat([at_pitch, nearness], 2)
        envelope = (cues.envelope_correlation * belief[:, :, None]).sum(-1, keepdim=True)
        per_band = agreement.transpose(2, 3).unflatten(2, (-1, CHANNELS_PER_BAND)).flatten(3)
        return 2 * torch.cat([per_band, envelope], -1)

    def harmonic_shares(self, cues: Cues, belief: Tensor, pitched: Tensor) -> Tensor:
        """Share each channel's power between two pitches, by the nearness of their harmonics.

        Args:
            cues: The output of ``forward``.
            belief: Two distributions over pitch bins, ``(batch, 2, frames, bins)``.
            pitched: Whether each exists, ``(batch, 2, frames, 1)``.

        Returns:
            ``(batch, 2, frames, bands, 8)``: for each channel, its share in both windows.
        """
        pitch_hz = (cues.finer(belief) @ self.fine_hz)[..., None]
        hz = torch.arange(_SPECTRUM_BINS, device=belief.device) * (SAMPLE_RATE / _FFT_SIZE)
        miss_hz = hz - (hz / pitch_hz).round().clamp_min(1) * pitch_hz
        nearness = (-0.5 * (miss_hz / (14 + 0.012 * hz)).square()).clamp_min(-10).exp() * pitched
        share = nearness / (nearness.sum(1, keepdim=True) + 0.1)
        power = (cues.spectra[:, None] + 1e-5) * share[..., None, :]
        shares = product(power, self.channel_gains) / cues.channel_power[:, None]
        return torch.unflatten(shares.mT, 3, (-1, CHANNELS_PER_BAND)).flatten(4)

    def _periodicity(self, spectra: Tensor) -> list[Tensor]:
        """Autocorrelate each octave's compressed spectrum, then the whole power spectrum.

        Each result is ``(..., 2, 4, bins)``: two windows, and four steps within each pitch bin.
        """
        power = spectra + 1e-7
        parts = [*power.sqrt().sqrt().split(_OCTAVE_BINS, -1), power]
        factors = zip(
            self.comb_inputs.split([*_OCTAVE_BINS, _SPECTRUM_BINS]),
            self.comb_outputs,
            _COMB_RANKS,
            strict=True,
        )
        curves = (
            product(product(part, inputs[:, :rank]) / part.sum(-1, True), outputs[:rank])
            for part, (inputs, outputs, rank) in zip(parts, factors, strict=True)
        )
        return [torch.unflatten(curve, -1, (_STEPS_PER_BIN, PITCH_BINS)) for curve in curves]

    def _modulation(self, envelopes: Tensor) -> tuple[Tensor, Tensor]:
        """Describe each band's envelope, and autocorrelate it at every pitch."""
        hop = HOP_SAMPLES // ENVELOPE_HOP_SAMPLES
        amplitude = windows(envelopes.sqrt(), _ENVELOPE_WINDOW, hop=hop).transpose(1, 2)
        count = cache_size(amplitude[:, 0].numel(), envelopes.device)
        described, correlation = zip(*map(self._ripples, amplitude.split(count, 1)), strict=True)
        return torch.cat(described, 1), torch.cat(correlation, 1)

    def _ripples(self, amplitude: Tensor) -> tuple[Tensor, Tensor]:
        window = torch.hann_window(_ENVELOPE_WINDOW, device=amplitude.device)
        ripple = amplitude.clone(memory_format=torch.contiguous_format)
        mean = ripple @ (window / window.sum())
        # The ripple should be divided by the mean. It is cheaper to divide its summaries.
        ripple, scale = ripple.sub_(mean[..., None]).mul_(window), 1 / (mean + 3e-3)
        variance = (torch.linalg.vector_norm(ripple, dim=-1) * scale).square() + 0.05
        shape = ripple.mul_((scale * variance.rsqrt())[..., None])
        cosine, sine = (product(shape, basis) for basis in self.envelope_basis)
        correlation = product(cosine.mul_(cosine).addcmul_(sine, sine), self.envelope_combs)
        # Glottal pulses modulate distant bands together; frication does not.
        described = [
            0.7 * variance.log(),
            3 * correlation.amax(-1),
            2 * shape.roll(2, 2).mul_(shape).sum(-1),
            4 * (shape[:, :, shape.shape[2] // 3 :].mean(2, keepdim=True) * shape).sum(-1),
        ]
        return torch.stack(described, -1), correlation


def _spectra(waveform: Tensor) -> Tensor:
    """Give each frame's power in both windows, ``(batch, frames, 2, 512)``."""
    longest, device = max(_WINDOW_SAMPLES), waveform.device
    shapes = [
        F.pad(torch.hann_window(n, device=device) / math.sqrt(n), ((longest - n) // 2,) * 2)
        for n in _WINDOW_SAMPLES
    ]
    window, count = torch.stack(shapes), cache_size(2 * len(waveform) * _FFT_SIZE, device)
    tiles = windows(waveform, longest)[:, :, None].split(count, 1)
    return torch.cat(
        [_power(torch.fft.rfft(tile * window, _FFT_SIZE)[..., :_SPECTRUM_BINS]) for tile in tiles],
        1,
    )


def _onsets(envelopes: Tensor) -> Tensor:
    """Give each band's rise over the last 12 ms at five instants of a frame, and its sharpest."""
    hop = HOP_SAMPLES // ENVELOPE_HOP_SAMPLES
    power = hop_sums(F.pad(envelopes, (hop // 2 + 28, hop // 2)), 4) + 1e-5
    past = F.avg_pool1d(power, 6, 1)[..., :-2]
    rise = torch.unflatten((power[..., 7:] / past).log().clamp(-4, 8), -1, (-1, 5)).transpose(1, 2)
    return 0.6 * torch.cat([rise, rise.amax(-1, keepdim=True)], -1)


def _levels(hop_energy: Tensor, valid_frames: Tensor) -> Tensor:
    """Give each unit's log energy, its slope, and its height over the channel's mean and floor."""
    radius, valid = STATISTICS_RADIUS_FRAMES, valid_frames[:, None]
    level = torch.log(frame_sums(hop_energy) + 2e-5)
    halves = torch.log(F.pad(hop_energy, (1, 1)) + 1e-5)
    mean = local_mean(level * valid, valid.to(level.dtype), radius)
    # A recording's first and last frames are partly empty, so they must not set the floor.
    inner = F.pad(valid[..., 4:], (2, 2))[..., : level.shape[-1]]
    floor = -F.max_pool1d((-level).where(inner, -12.0), 2 * radius + 1, 1, radius)
    cues = [
        0.25 * level + 0.5,
        0.7 * halves.diff().clamp(-4, 4),
        0.4 * (level - mean),
        0.4 * (level - floor).clamp_min(0) - 1.5,
    ]
    stacked = torch.stack(cues, -1).transpose(1, 2)
    return torch.unflatten(stacked, 2, (-1, CHANNELS_PER_BAND)).flatten(3)
