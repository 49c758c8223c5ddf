from pathlib import Path

import pytest
import torch
from torch import nn

from cochsep.errors import ConfigError
from cochsep.learning.learner import Learner
from cochsep.learning.lineage import joined, take_part
from cochsep.store.model_folder import StoredModel
from cochsep.tasks.stops.settings import StopsSettings


def stage(*speakers, **more):
    return {"speakers": list(speakers), "marks": "", **more}


def stored(data, *parts):
    weights = {"weight": torch.full((1, 1), 7.0)}
    return StoredModel(Path("old"), {"data": data}, dict.fromkeys(parts, weights))


def test_joining_keeps_everyone_and_repeats_nothing():
    earlier = {"network": stage("ann", corpora={"ann": "other"}), "refiner": stage("bea")}
    stages = joined({"refiner": stage("ann"), "network": stage("cy")}, earlier)
    assert stages["network"] == stage("cy")
    assert sorted(one["speakers"] for one in stages.values()) == [["ann"], ["bea"], ["cy"]]
    # Whoever takes the first network alone reads only the entries that are named after it.
    assert next(name for name in stages if stages[name]["speakers"] == ["ann"]).startswith(
        "network"
    )


@pytest.mark.parametrize(
    ("part", "heard"),
    [("network", "ann bea fay"), ("grouping", "ann bea fay"), ("refiner", "ann bea cy fay")],
)
def test_a_part_brings_the_record_of_all_that_it_may_have_heard(part, heard):
    front = {"data": {"network": stage("ann"), "training": stage("di")}}
    adapted = {"data": {"base": front, "network": stage("bea"), "refiner": stage("cy")}}
    data = {"base": adapted, "network": stage("fay")}
    layer = nn.Linear(1, 1, bias=False)
    stages = take_part(layer, stored(data | {"development": stage("ed")}, part), part)
    assert sorted(name for one in stages.values() for name in one["speakers"]) == heard.split()
    assert layer.weight == 7


@pytest.mark.parametrize("part", ["network", "grouping"])
def test_a_base_that_records_only_its_speakers_passes_them_on(part):
    old = stored({"base": {"id": "0", "speakers": ["ann"]}, "network": stage("bea")}, part)
    stages = take_part(nn.Linear(1, 1, bias=False), old, part)
    assert ["ann"] in [one["speakers"] for one in stages.values()]


def test_a_part_that_the_start_lacks_or_has_in_another_size_can_only_be_trained_anew(caplog):
    def provide(start, train):
        learner = Learner(StopsSettings(), None, None)
        learner.start = start
        return learner.provide("refiner", nn.Linear(2, 1, bias=False), train=train)

    assert provide(stored({}, "network"), train=True) is None
    assert not caplog.text
    assert provide(stored({}, "refiner"), train=True) is None
    assert "its refiner has other sizes" in caplog.text
    with pytest.raises(ConfigError, match=r"these sizes.*refiner\.train=true"):
        provide(stored({}, "refiner"), train=False)
