from dataclasses import replace
from random import Random

import pytest
import torch

from cochsep.auditory.gammatone import GammatoneBank
from cochsep.auditory.periphery import Periphery
from cochsep.corpora.corpus import read_corpus
from cochsep.corpora.mixing import mix, plan_mixtures
from cochsep.inference.separation import Separation
from cochsep.learning import trainer
from cochsep.network.network import Network
from cochsep.pitch.boersma import boersma_pitch
from cochsep.scenes.excerpt import Excerpt
from cochsep.settings import MixingSettings, NetworkSettings
from cochsep.store.folder import Folder
from cochsep.store.model_folder import PRETRAINED, speakers_heard
from cochsep.tasks.unvoiced.measures import Measure, find_truth, summarise
from cochsep.tasks.unvoiced.network import network_loss
from cochsep.tasks.unvoiced.scoring import Scorer
from cochsep.tasks.unvoiced.target import ideal_unvoiced_mask
from cochsep.tasks.unvoiced.tracker_data import VoicePool
from tests.signals import harmonic, talker

BANK = GammatoneBank(16)
SMALL = NetworkSettings(pitch_width=8, band_width=8, frame_width=16)


def test_ideal_mask_follows_whichever_talker_is_unpitched():
    pitch_hz = torch.tensor([[0.0, 100, 0, 100], [0, 0, 200, 200]])
    energy = torch.tensor([[9.0, 1, 5], [1, 9, 5]])[..., None].expand(2, 3, 4)
    expected = [[0, 0, 1, 0], [0, 1, 0, 0], [0, 0, 0, 0]]
    assert ideal_unvoiced_mask(energy, pitch_hz).int().tolist() == expected


def test_scores_of_the_ideal_the_empty_and_the_full_mask():
    mixture = mix(talker(1), talker(2))
    truth = find_truth(BANK, mixture.sources)
    uv = ((truth.pitch_hz > 0).sum(0) == 1).expand_as(truth.mask)
    ideal, empty, full, everywhere = (
        summarise([Measure(BANK)("a", mixture, truth, Separation({}, {"unvoiced": mask}))])
        for mask in (truth.mask, torch.zeros_like(uv), uv, torch.ones_like(uv))
    )
    assert (ideal["accuracy"], ideal["hit_fa"], ideal["output_snr_db"]) == (100, 100, 100)
    assert {key: empty[key] for key in ideal["all_zero_mask"]} == pytest.approx(
        ideal["all_zero_mask"]
    )
    assert (full["hit"], full["fa"], full["snr_gain_db"]) == pytest.approx((100, 100, 0), abs=1e-4)
    # Units are counted in the reference UV frames, but the SNR is of the whole signal.
    assert everywhere["accuracy"] == full["accuracy"]
    assert everywhere["snr_gain_db"] < -1


class Pairs:
    """Mixtures of two of four synthetic talkers, with their labels."""

    def __init__(self):
        self.voices = torch.stack([talker(seed, 2.0) for seed in range(4)]).float()
        self.labels = BANK.cochleagram(self.voices), boersma_pitch(self.voices)

    def draw(self, size, rng):
        pairs = torch.tensor([rng.sample(range(4), 2) for _ in range(size)])
        return Excerpt(self.voices[pairs].sum(1), *(label[pairs] for label in self.labels))


@pytest.fixture(scope="module")
def pool():
    return Pairs()


def test_the_trackers_mixtures_carry_each_talkers_pitch_and_a_silent_one_has_none():
    speech = {"low": [harmonic(100, 2.5).float()], "high": [harmonic(300, 2.5).float()]}
    waveform, pitch_hz = VoicePool(speech, 0).draw(100, Random(0))
    assert (waveform.shape, pitch_hz.shape) == ((100, 32_000), (100, 2, 201))
    middle = pitch_hz[..., 100]
    alone = middle[:, 1] == 0
    assert 0 < alone.sum() < 10
    assert ((middle[~alone] > 170).sum(1) == 1).all()  # A change of speed keeps the two apart.
    torch.testing.assert_close(
        boersma_pitch(waveform[alone])[:, 100], middle[alone, 0], rtol=0.02, atol=0
    )


def loss_of(network, batch):
    return sum(network_loss(network(network.cues(Periphery(BANK, batch.waveform))), batch).values())


def trained(pool, steps, output):
    torch.manual_seed(0)
    network = Network(BANK, SMALL)

    def prepare(batch):
        return network.cues(Periphery(BANK, batch.waveform)), batch

    spec = trainer.TrainingSpec(network, lambda _: pool, prepare, network_loss, "voices")
    trainer.train_network(
        spec, replace(SMALL, steps=steps, uses=1, batch_size=1), 0, Folder(output, "train")
    )
    return network


def test_training_lowers_the_loss_on_new_mixtures(pool, tmp_path):
    batch = pool.draw(4, Random("new"))
    short, long = (loss_of(trained(pool, steps, tmp_path / str(steps)), batch) for steps in (1, 60))
    assert long < 0.5 * short


def test_bundled_model_is_small_and_keeps_its_speakers_apart(bundled):
    assert sum(path.stat().st_size for path in PRETRAINED.rglob("*")) < 22e6
    data = bundled.card["data"]
    networks = {name: stage for name, stage in data.items() if name.startswith("network")}
    groups = [speakers_heard({"data": networks})]
    groups += [data[name]["speakers"] for name in data.keys() - networks.keys()]
    assert sum(map(len, groups)) == len(speakers_heard(bundled.card))


@pytest.mark.parametrize(
    ("folder", "floors"),
    [
        ("phones", {"accuracy": 89, "hit_fa": 62, "output_snr_db": 5.7}),
        ("speech/test", {"accuracy": 88, "hit_fa": 60, "output_snr_db": 5}),
    ],
)
def test_bundled_model_reaches_its_targets_on_unseen_speakers(bundled, recordings, folder, floors):
    corpus = read_corpus([recordings / folder])
    assert speakers_heard(bundled.card).isdisjoint(corpus)
    plans = plan_mixtures(corpus, MixingSettings(count=60), 0)
    summary = summarise(Scorer(bundled.model.bank, plans).of_model(bundled.model))
    assert {key: summary[key] for key, floor in floors.items() if summary[key] < floor} == {}
