"""The whole study, on synthetic voices and with few channels."""

import csv
import json
import shutil
from pathlib import Path

import pytest
import soundfile

from cochsep import Separator
from cochsep.formats.audio import read_speech
from cochsep.study import outputs, running
from tests.conftest import run_command
from tests.signals import RATE, talker

MODEL = ["bank.channels=8", "mixing.pairs=3", "mixing.count=6", "development_share=0.3"]
MODEL += ["svm.C=1", "svm.gamma=0.02", "svm.vectors=32", "device=cpu"]
MODEL += ["tandem.steps=80", "tandem.coherence=-1", "tandem.min_channels=2", "tandem.passes=2"]
STUDY = [*MODEL, "test.pairs=1", "test.count=2", "rivals=[[pitch],[ams]]", "exact_channels=2"]


def read_json(*parts):
    return json.loads(Path(*parts).read_text())


def read_csv(*parts):
    return list(csv.DictReader(Path(*parts).read_text().splitlines()))


@pytest.fixture(scope="module")
def folders(tmp_path_factory, corpus):
    """A corpus with a test folder of its own, and a study of it that was killed once."""
    root = tmp_path_factory.mktemp("study")
    for number, speaker in enumerate(sorted(corpus.iterdir())):
        shutil.copytree(speaker, root / "a, b" / ("TEST" if number < 2 else "TRAIN") / speaker.name)
    keys = ["study", f"corpus={root / 'a, b'}", f"output={root / 'out'}", *STUDY]
    fit_model, fitted = running.fit_model, []

    def die_in_the_second(store, parts, folder, *rest):
        fitted.append(folder.output.name)
        if len(fitted) == 2:
            raise KeyboardInterrupt
        return fit_model(store, parts, folder, *rest)

    die_in_the_second.__module__ = fit_model.__module__
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(running, "fit_model", die_in_the_second)
        assert run_command(*keys) == 130
        assert read_json(root, "out", "study.json")["finished"] is False
        assert run_command(*keys) == 0
    return root / "a, b", root / "out", fitted


def test_a_killed_study_redoes_only_what_was_unfinished(folders):
    _, output, fitted = folders
    assert fitted == ["proposed", "6f", "6f", "ams_dd"]
    record = read_json(output, "study.json")
    assert record["finished"]
    assert set(record["computed"]) <= {"features-ams", "score"}
    assert record["computed"]["score"] == 2 * 2 * 2


def test_it_writes_every_file_and_records_what_it_ran(folders):
    _, output, _ = folders
    assert {path.name for path in output.glob("[!.]*")} == {*outputs.FILES, "study.json", "models"}
    assert (output / "figure1.pdf").read_bytes().startswith(b"%PDF")
    assert (output / "table2.png").read_bytes().startswith(b"\x89PNG")
    record = read_json(output, "study.json")
    assert (record["config"]["svm"]["vectors"], record["seed"]) == (32, 0)
    assert record["data"]["test"]["speakers"] == ["voice0", "voice1"]
    assert len({part["fingerprint"] for part in record["data"].values()}) == 3
    assert "torch" in record["libraries"]
    heard = read_json(output, "models/proposed/model.json")["data"]
    assert set(heard["tandem"]["speakers"]) <= set(record["data"]["training"]["speakers"])


def test_tables_and_figure_agree_with_the_mixtures_counts(folders):
    _, output, _ = folders
    mixtures, curves = read_csv(output, "scores.csv"), read_csv(output, "figure1.csv")

    def of(rows, row):
        return [r for r in rows if (r["pitch"], r["system"]) == (row["pitch"], row["system"])]

    rows = [
        a | b for a, b in zip(*(read_csv(output, f"table{n}.csv") for n in (1, 2)), strict=True)
    ]
    assert len(rows) == 7
    for row in rows:
        hits, misses = (sum(int(r[key]) for r in of(mixtures, row)) for key in ("hits", "misses"))
        assert float(row["hit"]) == pytest.approx(100 * hits / (hits + misses))
        assert row["accuracy_low"] == row["accuracy_high"] == ""  # Two mixtures are too few.
    assert [rows[0][key] for key in ("pitch", "snr_gain_db_paper")] == ["HMM", "16.9"]
    assert [float(rows[-1][key]) for key in ("hit", "fa", "output_snr_db")] == [0, 0, 0]
    assert min(float(row["hit_fa"]) for row in rows[:-1]) > 20
    for row in read_csv(output, "features.csv"):
        mean = sum(float(point["accuracy"]) for point in of(curves, row)) / 8
        assert mean == pytest.approx(float(row["accuracy"]))
    claims = {(c["claim"], c["measure"]): c for c in read_csv(output, "claims.csv")}
    difference = claims["Proposed beats tandem, on tandem pitch", "hit_fa"]["difference"]
    assert float(difference) == pytest.approx(float(rows[3]["hit_fa"]) - float(rows[4]["hit_fa"]))
    assert ("Proposed beats GFCC_D", "accuracy") not in claims
    assert {claim["verdict"] for claim in claims.values()} == {"withheld"}


def test_the_talkers_tracks_add_a_source_of_pitch_to_a_finished_study(cochsep, folders):
    corpus, output, _ = folders
    shutil.copytree(output, "more")
    assert (
        cochsep("study", f"corpus={corpus}", "output=more", *STUDY, "track_pitch=true").status == 0
    )
    assert read_json("more/study.json")["models"] == read_json(output, "study.json")["models"]
    before, (*same, added) = (read_csv(one, "trackers.csv") for one in (output, "more"))
    assert (same, added["pitch"]) == (before, "Talkers' tracks")
    assert float(added["pitch_count_accuracy"]) > float(added["commonest_pitch_count_accuracy"])
    assert len(read_csv("more/table1.csv")) == 8


def test_long_files_are_cut_as_in_training(cochsep, monkeypatch):
    for number in range(8):
        Path(f"long/voice{number}").mkdir(parents=True)
        soundfile.write(
            f"long/voice{number}/take.wav", talker(number, 1.0).repeat(20).numpy(), RATE
        )
    lengths_s = []

    def measure(settings, protocol, *_):
        plans = [*protocol.parts.training, *protocol.parts.development, *protocol.test]
        lengths_s.extend(len(plan.load().waveform) / RATE for plan in plans)
        raise KeyboardInterrupt

    monkeypatch.setattr("cochsep.cli.study.Study", measure)
    cochsep("study", "corpus=long", "output=out", *STUDY)
    assert len(lengths_s) == 8
    assert 5 < min(lengths_s) <= max(lengths_s) <= 8


def test_the_solver_check_scores_the_models_own_channels(folders):
    _, output, _ = folders
    curve = read_csv(output, "figure1.csv")[:8]
    checked = [row for row in read_csv(output, "solvers.csv") if row["measure"] == "accuracy"]
    assert [row["channel"].split()[0] for row in checked] == ["2", "6", "all"]
    for row, channel in zip(checked, (2, 6), strict=False):
        assert float(row["own"]) == pytest.approx(float(curve[channel]["accuracy"]))
    assert abs(float(checked[-1]["difference"])) < 10


def test_evaluate_and_the_separator_repeat_the_studys_pitch_sources(cochsep, folders):
    corpus, output, _ = folders
    keys = [f"corpus={corpus / 'TEST'}", f"model={output / 'models/proposed'}", "output=sweep"]
    keys += ["mixing.pairs=1", "mixing.count=2", "device=cpu"]
    assert cochsep("evaluate", "-m", *keys, "pitch=fitted,fitted_tandem,tandem").status == 0
    scores = {
        p.parent.name.removeprefix("pitch=").rpartition("_")[0]: read_json(p)
        for p in Path("sweep").glob("*/scores.json")
    }
    table = {r["pitch"]: r for r in read_csv(output, "table1.csv") if r["system"] == "Proposed"}
    for name, pitch in (
        ("fitted", "HMM"),
        ("fitted_tandem", "HMM + tandem"),
        ("tandem", "Tandem"),
    ):
        assert scores[name]["output_snr_db"] == pytest.approx(float(table[pitch]["output_snr_db"]))
    assert len({score["output_snr_db"] for score in scores.values()}) == 3


def test_train_stores_the_tandem_and_separates_with_it(cochsep, folders):
    corpus, output, _ = folders
    keys = [f"corpus={corpus / 'TRAIN'}", "recipe=paper", "pitch=tandem", "output=model"]
    assert cochsep("train", *keys, *MODEL).status == 0
    theirs = read_json(output, "models/proposed/model.json")["sha256"]
    del theirs["tracker"]
    assert read_json("model/model.json")["sha256"] == theirs
    wave = read_speech(corpus / "TEST/voice0/take0.flac")
    pitch_hz = Separator.load(model="model", device="cpu")(wave, 16_000).pitch_hz
    assert 0.3 < (pitch_hz[0] > 0).float().mean() < 0.9


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (["seed=1"], "other settings or data"),
        (["test_corpus=TRAIN"], "share speakers"),
        (["mixing.pairs=4"], "mixing.pairs=4 needs 8 speakers"),
        (["rivals=[pitch,gfcc]"], "rivals must be lists of"),
        (["features=learned", "bank.channels=16"], "score learned ones with train"),
        (["tandem.min_channels=9"], "tandem.min_channels must be from 1 to 8"),
        (["exact_channels=9"], "exact_channels must be from 0 to 8"),
    ],
)
def test_what_cannot_work_is_refused_and_the_results_are_kept(cochsep, folders, keys, message):
    corpus, output, _ = folders
    keys = [key.replace("=TRAIN", f"={corpus / 'TRAIN'}") for key in keys]
    outcome = cochsep("study", f"corpus={corpus}", f"output={output}", *STUDY, *keys)
    assert (outcome.status, message in outcome.err) == (1, True)
    assert (output / "table1.csv").exists()


def test_a_model_without_the_tandem_says_how_to_get_it(cochsep, corpus):
    outcome = cochsep("evaluate", f"corpus={corpus}", "pitch=tandem", "output=out")
    assert "tandem.train=true" in outcome.err
    stops = cochsep("train", "task=stops", f"corpus={corpus}", "pitch.refine=true", "output=out")
    assert (stops.status, "pitch.refine" in stops.err) == (1, True)
