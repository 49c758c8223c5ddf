"""Score an unvoiced model on 8 kHz sources, unequal talkers and added noise.

The reference is always taken from the two talkers alone, without the noise.
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from random import Random

from rich.console import Console
from rich.table import Table

from cochsep import Separator
from cochsep.corpora.augmentation import narrow_band
from cochsep.corpora.corpus import read_corpus
from cochsep.corpora.mixing import Mixture, Pairing, mix, plan_mixtures
from cochsep.corpora.noises import excerpt, read_noises
from cochsep.settings import MixingSettings
from cochsep.tasks.unvoiced.measures import summarise
from cochsep.tasks.unvoiced.scoring import Scorer

KEYS = ("accuracy", "hit_fa", "output_snr_db")


@dataclass
class Changed:
    """A mixture plan that is changed as it loads."""

    id: str
    plan: Pairing
    change: Callable[[Mixture, Random], Mixture]

    def load(self) -> Mixture:
        return self.change(self.plan.load(), Random(self.id))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("noise", type=Path)
    parser.add_argument("--model", type=Path)
    parser.add_argument("--mixtures", type=int, default=60)
    args = parser.parse_args()
    noises = list(read_noises(args.noise).values())

    def noisy(mixture: Mixture, rng: Random) -> Mixture:
        speech, noise = mix(
            mixture.waveform, excerpt(rng.choice(noises), len(mixture.waveform), rng), 20.0
        ).sources
        return Mixture(speech + noise, mixture.sources * speech.norm() / mixture.waveform.norm())

    conditions = {
        "8 kHz sources": lambda mixture, _: Mixture(*map(narrow_band, mixture)),
        "One talker 6 dB louder": lambda mixture, _: mix(*mixture.sources, 6.0),
        "Noise 20 dB below": noisy,
    }
    model = Separator.load("unvoiced", args.model).model
    plans = plan_mixtures(read_corpus([args.corpus]), MixingSettings(count=args.mixtures), 0)
    table = Table("Condition", *KEYS, "all-zero accuracy")
    for name, change in conditions.items():
        summary = summarise(
            Scorer(model.bank, [Changed(plan.id, plan, change) for plan in plans]).of_model(model)
        )
        values = [*(summary[key] for key in KEYS), summary["all_zero_mask"]["accuracy"]]
        table.add_row(name, *(f"{value:.1f}" for value in values))
    Console(width=110).print(table)


if __name__ == "__main__":
    main()
