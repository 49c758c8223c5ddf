"""Training the talkers' three networks as one."""

from pathlib import Path
from random import Random

import torch
from safetensors.torch import load_file

from cochsep import Separator
from cochsep.auditory.periphery import Periphery
from cochsep.corpora.corpus import read_corpus
from cochsep.learning.choice import Choice
from cochsep.learning.lineage import take_part
from cochsep.scenes.rendering import render
from cochsep.scenes.training_data import TrainingData
from cochsep.settings.refiner import TWO_TALKERS
from cochsep.store.model_folder import bundled, read_card, read_model, speakers_heard
from cochsep.tasks.talkers.end_to_end import Chain

BOTH = ["network.train=true", "refiner.train=true"]


def test_the_chain_computes_what_separation_does_and_the_waveform_teaches_every_network(corpus):
    model = Separator.load("talkers", device="cpu").model
    scenes = TrainingData([corpus], read_corpus([corpus]), {}, {}).scenes(TWO_TALKERS, 1, 2)
    spec, chain = scenes.draw(1, Random(0)), Chain(model).requires_grad_()
    with torch.no_grad():
        given, truth = chain.prepare(spec)
        periphery = Periphery(model.bank, render(spec).mixture)
        expected = model.refiner.refine(periphery, model.conditioning(periphery)).masks

    answers = chain(given)
    chain.loss(answers, truth)["last_waveform"].backward()

    torch.testing.assert_close(answers.refined.masks(), expected, atol=1e-3, rtol=0)
    for layer in (chain.front.band_input, chain.grouping.voice_input, chain.refiner.input):
        assert layer.weight.grad.norm() > 1e-4


def test_all_three_networks_move_and_later_models_know_it(cochsep, corpus, monkeypatch):
    monkeypatch.setattr(Choice, "kept_step", lambda self, last: last)  # Two steps may gain nothing.
    keys = ["train", "task=talkers", f"corpus={corpus}", "mixing.count=1", "end_to_end=true", *BOTH]
    keys += ["network.steps=2", "network.batch_size=1", "start=bundled"]
    outcome = cochsep(*keys, "output=m")
    assert outcome.status == 0, outcome.err
    for part in ("network", "grouping", "refiner", "voices"):
        new, old = (
            load_file(f"{folder}/{part}.safetensors") for folder in ("m", bundled("talkers"))
        )
        moved = max((new[name] - old[name]).abs().max() for name in new if new[name].ndim > 1)
        assert moved == 0 if part == "voices" else 0 < moved < 0.02, part

    front = Separator.load(model="m", device="cpu").model.front
    stages = take_part(front, read_model(Path("m")), "network")
    assert set(read_card(Path("m"))["data"]["network"]["speakers"]) < speakers_heard(
        {"data": stages}
    )
    keys = ["train", "task=talkers", f"corpus={corpus}", "mixing.count=1"]
    assert cochsep(*keys, "start=m", "network.adaptation_steps=0", "output=n").status == 0
    for name in "mn":
        refused = cochsep(*keys, "recipe=paper", f"unvoiced={name}", "output=p")
        assert "its SVMs no longer fit" in refused.err


def test_what_cannot_learn_as_one_is_refused(cochsep, corpus):
    keys = ["train", "task=talkers", f"corpus={corpus}", "output=m"]
    assert "unless network.train and refiner.train" in cochsep(*keys, "end_to_end=true").err
    outcome = cochsep(*keys, "end_to_end=true", *BOTH, "refiner.steps=5")
    assert "refiner.steps" in outcome.err
    assert "end_to_end=true" in outcome.err
