"""``cochsep features``."""

from cochsep.cli.separate import run_on_files
from cochsep.extractor import FeatureExtractor
from cochsep.outputs.layout import Layout
from cochsep.settings.verbs import FeaturesKeys


def run(keys: FeaturesKeys) -> None:
    """Describe every input that has no result yet, and fail at the end if any could not be."""
    extractor = FeatureExtractor(
        keys.features,
        keys.device,
        bank=keys.bank,
        recipe=keys.recipe,
        model=keys.model,
        chunk_s=keys.chunk_s,
        coefficients=keys.coefficients,
    )
    run_on_files(keys, extractor.engine, Layout(()), ["features"], "Analysed")
