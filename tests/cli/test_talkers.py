"""task=talkers, from the command line and from Python."""

import json
import re
import shutil
from pathlib import Path

import pytest
import soundfile
import torch

from cochsep import CochsepError, Separator
from cochsep.auditory.resampling import resample
from cochsep.corpora.demo import CLIPS
from cochsep.corpora.mixing import mix
from cochsep.formats.audio import read_speech
from cochsep.learning.lineage import stages_named
from cochsep.scoring.metrics import best_order, si_snr_db
from cochsep.store.model_folder import bundled, read_model, speakers_heard
from cochsep.tasks.talkers import conversation
from cochsep.tasks.talkers.measures import both
from tests.conftest import run_command
from tests.signals import RATE, noise


def read_json(*parts):
    return json.loads(Path(*parts).read_text())


@pytest.fixture(scope="module")
def voices():
    return [read_speech(CLIPS / f"talker{n}.flac") for n in (1, 2)]


@pytest.fixture(scope="module", params=["default", "paper"])
def talkers(request, tmp_path_factory, corpus):
    if request.param == "default":
        return Separator.load("talkers", device="cpu")
    folder = tmp_path_factory.mktemp("clustering")
    keys = ["task=talkers", "recipe=paper", "mixing.count=1", f"corpus={corpus}"]
    assert run_command("train", *keys, f"output={folder}") == 0
    return Separator.load(model=folder, device="cpu")


def improvement_db(separator, mixture):
    tracks = best_order(mixture.sources, both(separator(mixture.waveform, RATE).sources))
    return (
        si_snr_db(mixture.sources, tracks) - si_snr_db(mixture.sources, mixture.waveform)
    ).mean()


def test_two_voices_come_apart_and_each_pitch_row_is_one_voice(talkers, voices):
    mixture = mix(*voices)
    result = talkers(mixture.waveform, RATE)
    assert improvement_db(talkers, mixture) > (3 if talkers.model.heavy else 6)
    torch.testing.assert_close(sum(result.sources.values()), mixture.waveform)
    assert result.sources["rest"].norm() < 0.1 * mixture.waveform.norm()
    reference = torch.tensor(read_json(CLIPS, "pitch_hz.json"))
    if si_snr_db(mixture.sources, both(result.sources)).mean() < 0:
        reference = reference.flip(0)
    pitched = (reference > 0) & (result.pitch_hz > 0)
    assert ((result.pitch_hz / reference - 1).abs()[pitched] < 0.2).float().mean() > 0.8


def test_each_track_goes_with_its_own_mask_and_most_noise_goes_to_neither(voices):
    separator, speech = Separator.load("talkers", device="cpu"), mix(*voices).waveform
    hiss = 0.3 * speech.std() * noise(len(speech)).float()
    result = separator(speech + hiss, RATE)
    tracks, masked = both(result.sources), separator.model.resynthesis(speech, both(result.masks))
    assert si_snr_db(masked, tracks).min() > 5
    speech_gain, hiss_gain = (tracks.sum(0) @ part / (part @ part) for part in (speech, hiss))
    assert hiss_gain < 0.5 < 0.9 < speech_gain < 1


def test_one_talker_comes_out_on_the_first_track(talkers, voices):
    for result in talkers.each(voices, RATE):
        assert result.sources["talker2"].norm() < 0.1 * result.sources["talker1"].norm()


def test_level_offset_and_batch_change_nothing(talkers, speech):
    short = speech[:30_000]
    alone = talkers(short, RATE)
    together = talkers.each([1e-3 * (short + 0.2), speech, torch.zeros(900), short[:1]], RATE)
    assert (together[0].masks["talker1"] - alone.masks["talker1"]).abs().mean() < 2e-3
    assert not any(source.any() for source in together[2].sources.values())
    assert together[3].sources["talker1"].isfinite().all()


def test_a_talker_keeps_the_track_when_chunks_differ_in_who_talks_most(voices):
    sources = mix(*voices).sources.repeat(1, 6)
    half = sources.shape[1] // 2
    sources[0, half:] *= 0.4
    sources[1, :half] *= 0.4
    separator = Separator.load("talkers", device="cpu", chunk_s=5)
    tracks = best_order(sources, both(separator(sources.sum(0), RATE).sources))
    for part in (slice(0, half), slice(half, None)):
        assert si_snr_db(sources[:, part], tracks[:, part]).mean() > 4


def test_a_talker_who_goes_on_alone_keeps_the_track(talkers, voices):
    sources = mix(*voices).sources.repeat(1, 8)
    part = sources.shape[1] // 4
    sources[0, part : 5 * part // 2] = sources[1, 5 * part // 2 :] = 0
    separator = Separator(talkers.model, {}, chunk_s=3)
    tracks = both(separator(sources.sum(0), RATE).sources)
    if si_snr_db(sources[:, :part], tracks[:, :part]).mean() < 0:
        tracks = tracks.flip(0)
    second, first = (
        tracks[:, 3 * part // 2 : 2 * part].norm(dim=1).flip(0),
        tracks[:, -part // 2 :].norm(dim=1),
    )
    assert second[0] > 2 * second[1]
    assert first[0] > 2 * first[1]


def test_one_file_for_a_mixture_is_not_scored_as_two_tracks(cochsep, corpus):
    cochsep("mix", f"corpus={corpus}", "mixing.count=1", "output=set")
    keys = ["task=talkers", "mixtures=set", "estimates=set/mix_clean", "output=o"]
    assert "needs talker1 and talker2" in cochsep("evaluate", *keys).err


def test_chunks_too_long_to_compare_are_refused():
    with pytest.raises(CochsepError, match="up to 60"):
        Separator.load("talkers", chunk_s=600)


def test_demo_writes_both_tracks(cochsep):
    assert "ideal binary mask" in cochsep("demo", "task=talkers", "output=out").out.lower()
    scores = read_json("out/scores.json")
    assert scores["si_snri_db"] > scores["voiced_only"]["si_snri_db"] > 0
    assert {"talker1.wav", "talker2.wav", "separation.png"} <= {
        p.name for p in Path("out").iterdir()
    }


def test_a_model_and_its_files_in_librimix_layout_score_alike(cochsep, corpus):
    Path("sexes.txt").write_text("".join(f"voice{n} {'fm'[n % 2]}\n" for n in range(8)))
    cochsep("mix", "task=talkers", f"corpus={corpus}", "mixing.count=3", "output=set")
    cochsep("separate", "task=talkers", "input=set/mix_clean", "output=files", "layout=librimix")
    keys = ["evaluate", "task=talkers", "mixtures=set", "speakers=sexes.txt"]
    assert (
        cochsep(*keys, "output=a").status
        == cochsep(*keys, "estimates=files", "output=b").status
        == 0
    )
    model, files = read_json("a/scores.json"), read_json("b/scores.json")
    assert files["si_snri_db"] == pytest.approx(model["si_snri_db"], abs=0.01)
    assert files["voiced_only"] == pytest.approx(model["voiced_only"], abs=0.01)
    names = [path.stem.split("_") for path in Path("set/s1").iterdir()]
    same = sum(int(a[5]) % 2 == int(b[5]) % 2 for a, b in names)
    counts = {group["pair"]: group["mixtures"] for group in model["by_pair"]}
    assert (counts.get("same sex", 0), counts.get("different sex", 0)) == (same, 3 - same)


@pytest.mark.parametrize(
    "keys",
    [
        ["network.adaptation_steps=1"],
        ["network.train=true", "network.steps=2", "network.voice_width=8"],
        ["network.adaptation_steps=1", "voices.train=true", "voices.steps=2", "voices.width=8"],
        [
            "network.adaptation_steps=0",
            "refiner.train=true",
            "refiner.steps=2",
            "refiner.batch_size=1",
            "refiner.band_width=8",
        ],
    ],
)
def test_training_keeps_development_speakers_apart_and_evaluation_refuses_both(
    cochsep, corpus, keys
):
    shared = ["task=talkers", f"corpus={corpus}", "mixing.count=1"]
    assert cochsep("train", *shared, *keys, "network.batch_size=1", "output=m").status == 0
    data = read_json("m/model.json")["data"]
    everyone = data["network"]["speakers"] + data["development"]["speakers"]
    assert sorted(everyone) == [f"voice{n}" for n in range(8)]
    assert "allow_heard" in cochsep("evaluate", *shared, "model=m", "output=s").err


def test_a_model_that_goes_on_from_another_knows_all_that_it_heard(cochsep, corpus):
    keys = ["train", "task=talkers", f"corpus={corpus}", "mixing.count=1", "network.batch_size=1"]
    assert cochsep(*keys, "network.adaptation_steps=0", "output=a").status == 0
    keys += ["network.train=true", "network.steps=1", "seed=3"]
    assert cochsep(*keys, "start=a", f"unvoiced={bundled('unvoiced')}", "output=b").status == 0
    first, second = (read_json(f"{name}/model.json") for name in "ab")
    learned = speakers_heard({"data": stages_named(read_model(bundled("talkers")), "network")})
    assert len(learned) > 500
    assert learned < speakers_heard(second)
    assert first["data"]["development"]["speakers"] == second["data"]["development"]["speakers"]
    assert "not talkers" in cochsep(*keys, f"start={bundled('stops')}", "output=c").err


def test_real_mixtures_of_unheard_speakers_come_apart(cochsep, recordings):
    keys = ["task=talkers", f"corpus={recordings / 'speech' / 'test'}", "mixing.count=6"]
    assert cochsep("evaluate", *keys, "output=out").status == 0
    scores = read_json("out/scores.json")
    assert scores["si_snri_db"] > 10
    assert "unknown" not in {group["pair"] for group in scores["by_pair"]}


def test_a_dialogue_gets_its_turns_and_a_stated_number_is_obeyed(cochsep, voices):
    turns = [voices[turn % 2].tensor_split(2)[turn // 2] for turn in range(4)]
    Path("in").mkdir()
    soundfile.write("in/a talk.wav", torch.cat(turns).numpy(), RATE)
    soundfile.write("in/alone.wav", voices[0].numpy(), RATE)
    keys = ["separate", "task=talkers", "input=in", "save=[audio,rttm]", "chunk_s=3"]

    def rows(output, *more):
        assert cochsep(*keys, f"output={output}", *more).status == 0
        lines = Path(output, "results.jsonl").read_text().splitlines()
        return {row["id"]: (row["talkers"], row["doubts"]) for row in map(json.loads, lines)}

    assert rows("found") == {"a talk": (2, []), "alone": (1, [])}
    tracks = torch.stack([read_speech(Path(f"found/a talk/talker{n}.wav")) for n in (1, 2)])
    levels = torch.stack([part.norm(dim=1) for part in tracks.split([*map(len, turns)], 1)])
    assert levels.argmax(1).tolist() in ([0, 1, 0, 1], [1, 0, 1, 0])
    assert (levels.amin(1) < 0.2 * levels.amax(1)).all()
    lines = [line.split() for line in Path("found/a talk/turns.rttm").read_text().splitlines()]
    assert {(line[1], line[7]) for line in lines} == {("a%20talk", f"talker{n}") for n in (1, 2)}

    assert rows("told", "talkers=1")["a talk"] == (1, ["count"])
    assert not read_speech(Path("told/a talk/talker2.wav")).any()
    assert "talkers=1" in cochsep(*keys, "output=told").err


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        (["task=talkers", "talkers=9"], "1 to 8"),
        (["talkers=2"], "follows voices"),
        (["task=talkers", "recipe=paper", "save=rttm"], "follows voices"),
    ],
)
def test_what_a_model_cannot_follow_is_refused(cochsep, keys, cause):
    assert cause in cochsep("separate", f"input={CLIPS}", "output=out", *keys).err


def test_the_tracks_keep_the_upper_band(voices):
    waveform = resample(mix(*voices).waveform, RATE, 48_000)
    waveform += 0.03 * torch.sin(torch.arange(len(waveform)) * torch.pi / 2)  # 12 kHz
    rest = Separator.load("talkers", device="cpu")(waveform, 48_000).sources["rest"]
    assert rest.diff().std() < 0.1 * 0.03


def test_three_people_get_a_track_each_and_the_script_scores_their_turns(script, voices):
    """The third is the first's voice, played a quarter slower. Each turn ends in a pause."""
    people = {"ann": voices[0], "bob": voices[1], "cy": resample(voices[0], 4, 5)}
    Path("in").mkdir()
    said, lines = [], []
    for who, voice in [*people.items()] * 2:
        times = f"{sum(map(len, said)) / RATE} {len(voice) / RATE}"
        lines.append(f"SPEAKER a 1 {times} <NA> <NA> {who} <NA> <NA>\n")
        said += [voice, torch.zeros(RATE)]
    soundfile.write("in/a.flac", torch.cat(said).numpy(), RATE)
    Path("in/a.rttm").write_text("".join(lines))
    run_command("separate", "task=talkers", "input=in", "output=out", "save=[audio,rttm]")
    assert sorted(p.stem for p in Path("out/a").glob("talker*")) == [f"talker{n}" for n in "123"]
    out = script("talkers_turns.py", "in", "out")
    ours, trivial = map(float, re.findall(r"(?:error|throughout) ([\d.]+)%", out))
    assert "counted rightly 1 of 1" in out
    assert ours < 20 < 60 < trivial


def test_simulated_recordings_have_their_people_in_their_turns(script, corpus):
    shutil.copytree(corpus, "speech")
    Path("speech/speakers.tsv").write_text("".join(f"voice{n}\tF\n" for n in range(8)))
    Path("sounds").mkdir()
    soundfile.write("sounds/a.flac", (0.1 * noise(4000)).numpy(), RATE)
    folders = [f"--{name}=sounds" for name in ("rooms", "noise", "music")]
    script("talkers_recordings.py", "speech", *folders, "--output=set", "--count=3")
    for kind, count in {"noise-alone": 0, "one-hold-music": 1, "three-or-four": 3}.items():
        lines = Path("set/truth", kind, "0.rttm").read_text().splitlines()
        assert len({line.split()[7] for line in lines}) == count
    assert soundfile.info("set/audio/stereo-call/0.wav").channels == 2


def test_a_result_with_a_third_person_is_scored_on_its_first_two_tracks(cochsep, monkeypatch):
    first, second = (read_speech(CLIPS / f"talker{n}.flac")[: 2 * RATE] for n in (1, 2))
    for folder, waveform in {"s1": first, "s2": second, "mix": first + second}.items():
        Path("set", folder).mkdir(parents=True)
        soundfile.write(f"set/{folder}/a.wav", 0.5 * waveform.numpy(), RATE)
    divide = conversation.divide
    monkeypatch.setattr(conversation, "divide", lambda stretches, given: divide(stretches, 3))
    monkeypatch.setattr("cochsep.pages.page.EXAMPLES_OF_EACH_KIND", 1)
    cochsep("separate", "task=talkers", "input=set/mix", "output=tracks")
    tracks = torch.stack([read_speech(Path(f"tracks/a/talker{n}.wav")) for n in (1, 2, 3)])
    sources = 0.5 * torch.stack([first, second])
    expected_db = si_snr_db(sources, best_order(sources, tracks[:2])).mean().item()
    for name, system in {"model": [], "files": ["estimates=tracks"]}.items():
        outcome = cochsep("evaluate", "task=talkers", "mixtures=set", *system, f"output={name}")
        assert outcome.status == 0, outcome.err
        scores = json.loads(Path(name, "scores.json").read_text())
        assert scores["si_snr_db"] == pytest.approx(expected_db, abs=0.05)
