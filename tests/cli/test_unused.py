"""A key that a job would not use is refused, unless another job of its sweep uses it."""

from dataclasses import dataclass, field
from pathlib import Path

import pytest

from cochsep.cli.keys import VERBS
from cochsep.settings.keys import VERB_NAMES, keys_of, no_effect, not_for, only_for, retired
from cochsep.store.requests import Keys

ENERGY = "+features.custom.energy"


@pytest.fixture
def jobs(cochsep, monkeypatch):
    """Run a sweep without training, and give each folder's data and settings."""

    def run(line):
        found = {}
        monkeypatch.setattr(
            "cochsep.cli.train.run", lambda keys, *job: found.update({keys.output.name: job})
        )
        outcome = cochsep("train", "-m", "corpus=c", "output=o", *line.split())
        assert outcome.status == 0, outcome.out
        return found

    return run


def test_a_key_that_only_some_jobs_use_reaches_those_and_multiplies_no_other(jobs):
    found = jobs("task=stops network.train=false,true scenes.narrow_share=0.3,0.4")
    shares = {(one.network.train, one.scenes.narrow_share) for _, one in found.values()}
    assert (len(found), shares) == (3, {(False, 0.12), (True, 0.3), (True, 0.4)})
    assert next(iter(found))[:-9] == "network.train=False"


def test_a_key_that_no_job_uses_is_refused_whatever_is_swept(cochsep):
    keys = ["features=learned,pitch", "network.steps=5", "corpus=c", "output=o"]
    assert cochsep("train", "-m", *keys).out.count("network.steps has no effect") == 2


def test_a_custom_feature_is_swept_against_none_in_short_folders(jobs):
    target = "tests.custom_features.log_energy"
    found = jobs(f"recipe=paper {ENERGY}._target_=null,{target} {ENERGY}.floor=0.1,0.2")
    assert [one.features.custom for _, one in found.values()] == [
        {},
        *({"energy": {"_target_": target, "floor": floor}} for floor in (0.1, 0.2)),
    ]
    assert max(map(len, found)) < 60
    assert next(iter(found))[:-9] == "features.custom.energy=null"
    assert jobs("recipe=paper").keys() < found.keys()


def test_a_folder_is_named_by_the_swept_keys_and_found_again_without_them(jobs):
    found = jobs("svm.C=0.123456789,2 mixing.count=7")
    assert [name[:-9] for name in found] == ["svm.C=0.1235", "svm.C=2"]
    assert jobs("mixing.count=7 seed=0,1 svm.C=2.0").keys() & found.keys() == {[*found][1]}
    assert all(Path("o", name).is_dir() for name in found)


@dataclass(frozen=True)
class Group:
    width: int = 1
    old: int = 2


@dataclass(frozen=True)
class Schema:
    group: Group = field(default_factory=Group)
    start: str | None = None
    noise: str | None = None

    @property
    def unused(self):
        return (
            only_for(["train"], "start")
            | not_for(["mix"], "noise")
            | retired("group.old")
            | no_effect("without start=", "noise", when=self.start is None)
        )


def test_one_property_says_which_verbs_take_a_key():
    assert set(VERB_NAMES) == set(VERBS)
    found = {
        verb: [one.name for one in keys_of(Schema, verb)] for verb in ("train", "mix", "study")
    }
    assert found == {
        "train": ["group", "start", "noise"],
        "mix": ["group"],
        "study": ["group", "noise"],
    }


def test_a_finished_run_is_found_whatever_it_stored_for_a_retired_key():
    keys = Keys("mix", [Schema()])
    assert keys.match({"group": {"width": 1, "old": 9}})
    assert not keys.match({"group": {"width": 9, "old": 2}})
