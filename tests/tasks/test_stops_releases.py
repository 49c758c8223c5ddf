from dataclasses import replace

import torch

from cochsep.corpora.demo import CLIPS
from cochsep.formats.audio import read_speech
from cochsep.store.model_folder import bundled, read_model
from cochsep.tasks.stops.model import load
from cochsep.tasks.stops.settings import StopsSettings


@torch.no_grad()
def test_a_surer_release_narrows_the_bursts_and_changes_no_time_or_speech():
    stored, speech = read_model(bundled("stops")), read_speech(CLIPS / "talker1.flac")[None]
    settings = stored.settings(StopsSettings)
    wide, narrow, none = (
        load(replace(settings, release_probability=least), stored.parts)(
            speech, torch.tensor([speech.shape[1]]), None
        )
        for least in (0.1, 0.6, 1.0)
    )
    assert (narrow.masks["stops"] <= wide.masks["stops"]).all()
    assert wide.masks["stops"].sum() > narrow.masks["stops"].sum() > none.masks["stops"].sum() == 0
    torch.testing.assert_close(wide.event_times_s, none.event_times_s, equal_nan=True)
    assert torch.equal(wide.sources["speech"], none.sources["speech"])
