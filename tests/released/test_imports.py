"""Each name that a release's README and docs show is still where they say."""

from pkgutil import resolve_name

import pytest

DOCUMENTED = {
    "cochsep": "CochsepError FeatureExtractor Separation Separator Separator.load Separator.each",
    "cochsep.cli.notebook": "initialize run",
    "cochsep.outputs.separated": "Separated.plot Separated.save",
    "cochsep.settings": "BankSettings PitchSettings",
    "cochsep.auditory.correlogram": "autocorrelation envelope cross_channel_correlation",
    "cochsep.auditory.gammatone": "GammatoneBank GammatoneBank.cochleagram",
    "cochsep.auditory.haircell": "hair_cell",
    "cochsep.auditory.masks": "ideal_binary_mask Resynthesis",
    "cochsep.auditory.periphery": "Periphery",
    "cochsep.features.ams": "ams_features",
    "cochsep.features.gfcc": "SpectralGfcc UnitGfcc",
    "cochsep.features.pitch_based": "pitch_features",
    "cochsep.pitch.correlogram_salience": "CorrelogramSalience",
    "cochsep.pitch.tracker": "PitchTracker Salience",
    "cochsep.scoring.metrics": "count_units snr_db si_snr_db best_order stoi count_pitches "
    "match_times",
}


@pytest.mark.parametrize("module", DOCUMENTED)
def test_a_documented_name_can_be_imported(module):
    for name in DOCUMENTED[module].split():
        assert callable(resolve_name(f"{module}:{name}"))
