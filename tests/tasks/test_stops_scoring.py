import pytest
import torch

from cochsep.auditory.gammatone import GammatoneBank
from cochsep.auditory.masks import ideal_binary_mask
from cochsep.corpora.mixing import Mixture
from cochsep.formats.labels import Phone
from cochsep.inference.separation import Separation
from cochsep.tasks.stops.measures import Measure, ideal_result, summarise
from cochsep.tasks.stops.target import near_stops, near_times, release_frames
from tests.signals import noise

BANK = GammatoneBank(32)
STOPS = [Phone(0.3, 0.36, "t"), Phone(0.9, 0.96, "k")]
BURST = torch.nn.functional.pad(noise(960).float(), (4800, 3840))
SOURCES = torch.stack(
    [torch.cat([BURST, 0.5 * BURST, 0 * BURST]), 0.01 * noise(28_800, seed=1).float()]
)
MIXTURE = Mixture(SOURCES.sum(0), SOURCES)
IDEAL = ideal_binary_mask(*BANK.cochleagram(SOURCES)).float()


def found(times_s, mask=IDEAL, candidates_s=None):
    events = {"stop": times_s, "candidate": candidates_s}
    events = {k: torch.tensor(v, dtype=torch.float64) for k, v in events.items() if v is not None}
    return Separation({"speech": MIXTURE.waveform}, {"stops": mask}, event_times_s=events)


def score(times_s, mask=IDEAL, candidates_s=None):
    guess = found(times_s, mask, candidates_s)
    return summarise([Measure(BANK)("a", Measure(BANK).truth(MIXTURE, STOPS), guess)])


def test_release_frames_are_those_that_share_a_sample_with_a_release():
    assert release_frames([Phone(0.3, 0.359, "t")], 50).nonzero()[:, 0].tolist() == [*range(30, 37)]
    assert release_frames([Phone(0.302, 0.307, "b")], 50).nonzero()[:, 0].tolist() == [30, 31]
    assert not release_frames([], 50).any()


def test_a_release_shorter_than_a_frame_has_an_ideal_mask_and_energy_to_lose():
    truth = Measure(BANK).truth(MIXTURE, [Phone(0.302, 0.312, "d")])
    ideal = ideal_result(truth)
    assert ideal.sources["stops"].nonzero()[:, 0].tolist() == [*range(4832, 4992)]
    kept, lost = (summarise([Measure(BANK)("a", truth, one)]) for one in (ideal, found([])))
    assert (kept["p_el"], kept["p_el_per_stop"], kept["p_outside"]) == (0, 0, 0)
    assert (lost["p_el"], lost["p_el_per_stop"]) == (100, 100)


def test_a_stop_that_noise_masks_wholly_is_counted_apart():
    truth = Measure(BANK).truth(MIXTURE, [*STOPS, Phone(1.5, 1.55, "p")])
    summary = summarise([Measure(BANK)("a", truth, found([0.3]))])
    assert summary["p_el_per_stop"] == pytest.approx(50)
    assert summary["p_masked"] == pytest.approx(100 / 3)


def test_the_shifted_baseline_counts_detections_100_ms_after_the_labels():
    assert [score(times_s)["shifted_e_m"] for times_s in ([0.3, 0.9], [0.3, 1.01])] == [100, 50]


@pytest.mark.parametrize(
    ("offset_s", "first", "last"), [(0.0, 17, 35), (0.004, 18, 35), (-0.01, 16, 34)]
)
def test_masks_are_confined_from_30_ms_before_to_150_ms_after(offset_s, first, last):
    offsets = torch.full((50,), torch.nan)
    offsets[20] = offset_s
    for frames in (near_stops(offsets), near_times(torch.tensor([0.2 + offset_s]), 50)):
        assert frames.nonzero()[:, 0].tolist() == list(range(first, last + 1))


def test_the_ideal_answer_loses_nothing():
    found = score([0.3, 0.92])
    assert [found[key] for key in ("e_m", "false_stops_per_minute", "p_el", "p_nr")] == [0, 0, 0, 0]
    assert found["si_snr_gain_db"] == 0
    assert found["e_f"] is None


def test_a_missed_stop_loses_its_energy_even_under_an_all_one_mask():
    found = score([0.3, 0.31, 1.5], torch.ones_like(IDEAL), [0.3, 0.31, 1.2, 1.3, 1.4, 1.5])
    assert (found["e_m"], found["e_f"]) == (50, 25)
    assert found["false_stops_per_minute"] == pytest.approx(2 / 1.8 * 60)
    # The second burst has a quarter of the first one's energy.
    assert found["p_el"] == pytest.approx(20, abs=0.3)
    assert found["p_el_per_stop"] == pytest.approx(50)
    assert 0 < found["p_nr"] < 0.2
    assert (found["metronome_e_m"], found["metronome_false_stops_per_minute"]) == (
        0,
        pytest.approx(35 / 1.8 * 60),
    )


def test_stops_are_binned_by_their_local_snr():
    quiet = Mixture(SOURCES[0] + 7.5 * SOURCES[1], SOURCES * torch.tensor([[1], [7.5]]))
    summary = summarise([Measure(BANK)("a", Measure(BANK).truth(quiet, STOPS), found([0.3]))])
    # 60 ms of burst against 90 ms of noise at 0.075 is 20.7 dB, and 6 dB less for the second.
    rows = {row["local_snr_db"]: row["e_m"] for row in summary["by_local_snr"] if row["stops"]}
    assert rows == {"10 to 15": 100, "20 to 25": 0}
