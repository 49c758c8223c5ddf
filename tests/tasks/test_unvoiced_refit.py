"""``experiments/unvoiced_refit_tracker.py``, which makes the bundled models of recipe=paper."""

import shutil
from pathlib import Path

from cochsep.corpora.leakage.overlap import HeardSounds
from cochsep.formats.audio import read_speech
from cochsep.store.model_folder import bundled, read_card, speakers_heard
from cochsep.tasks.stored import build_model, find_model


def test_only_the_tracker_changes_and_both_cards_know_the_new_speech(script, corpus):
    for number, folder in enumerate(["old", "more", "development", "development"]):
        shutil.copytree(corpus / f"voice{number}", f"{folder}/voice{number}")
    before = bundled("unvoiced", "paper")
    folders = before, "old", "more", "development", "out"
    script("unvoiced_refit_tracker.py", *folders, "--batches=1", "--mixtures=1", "--bonus=3")

    settings, talkers = find_model("talkers", "paper", Path("out/talkers-paper"))
    assert build_model(settings, talkers.parts).settings.unvoiced.pitch.one_pitch_bonus == 3
    old, new = (read_card(one) for one in (before, Path("out/unvoiced-paper")))
    assert talkers.card["sha256"] == new["sha256"]
    assert [part for part in old["sha256"] if new["sha256"][part] != old["sha256"][part]] == [
        "tracker"
    ]
    recording = read_speech(next(Path("more/voice1").iterdir()))
    for card in (new, talkers.card):
        assert {"voice0", "voice1"} < speakers_heard(card)
        assert recording in HeardSounds(card["data"])
