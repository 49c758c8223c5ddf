"""What a run takes for its data, and how it guards its folder."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event

import torch

from cochsep import runs
from cochsep.corpora.check import CorpusCheck
from cochsep.corpora.checksums import data_fingerprint
from cochsep.corpora.demo import CLIPS
from cochsep.corpora.sources import training_corpus
from cochsep.settings.data import Data
from cochsep.settings.verbs import EvaluateKeys, default_cache
from cochsep.store import digests
from cochsep.store.files import write_csv
from cochsep.svm.exact import ExactSolver, libsvm_classifier
from cochsep.tasks import Task
from cochsep.tasks.stops.training import speech_and_noise
from cochsep.tasks.unvoiced import training
from tests.cli.sweeps import TINY, held, read_json
from tests.conftest import PATIENCE_S

QUICK = [*TINY, "features=ams", "svm.C=1"]


def test_labels_behind_a_link_and_a_table_of_sexes_are_part_of_the_data(tmp_path):
    for folder in ("store", "corpus"):
        (tmp_path / folder).mkdir()
    (tmp_path / "corpus/ann").symlink_to(tmp_path / "store")
    labels, table = tmp_path / "store/a.PHN", tmp_path / "sexes.txt"
    data = Task("talkers").settings.Data(corpus=tmp_path / "corpus", speakers=table)
    job = [EvaluateKeys(output=tmp_path / "out"), data]
    requests = set()
    for phone, sex in (("p", "F"), ("t", "F"), ("t", "M")):
        labels.write_text(f"0 100 {phone}")
        table.write_text(f"ann {sex}")
        requests.add(runs.Run("evaluate", job, runs.Product("scores.json", (), "")).request)
    assert len(requests) == 3


def test_training_leaves_out_a_corpuss_own_test_folder_unless_it_is_listed(tmp_path, labelled):
    for name in ("TRAIN/DR1/FCJF0", "TRAIN/DR2/MDAB0", "TEST/DR1/FAKS0"):
        (tmp_path / name).mkdir(parents=True)
        for suffix in (".flac", ".phn"):
            shutil.copy(CLIPS / f"talker1{suffix}", tmp_path / name / f"SA1{suffix.upper()}")
    assert set(training_corpus(Data(corpus=tmp_path))) == {"fcjf0", "mdab0"}
    assert len(training_corpus(Data(corpus=[tmp_path / "TRAIN", tmp_path / "TEST"]))) == 3
    job = Task("stops").settings.Data(corpus=tmp_path, noise=Path(labelled[2].partition("=")[2]))
    assert {one.speaker for one in speech_and_noise(job, CorpusCheck())[0]} == {"fcjf0", "mdab0"}


def test_scores_do_not_replace_a_trainings_record(cochsep, corpus):
    names = [f"fabc{number}" for number in range(8)]
    for number, name in enumerate(names):
        shutil.copytree(corpus / f"voice{number}", f"timit/{name}")
        shutil.copytree(corpus / f"voice{number}", f"repacked/dr1-{name}")
    train = ["train", "corpus=timit", *QUICK, "output=model"]
    cochsep(*train)
    keys = ["evaluate", "corpus=repacked", "model=model", "mixing.count=4", "allow_heard=true"]
    assert "run of `cochsep train`" in cochsep(*keys, "output=model", "overwrite=true").err
    assert "this is no test" in cochsep(*keys, "output=model/scores").err
    assert read_json("model/scores/scores.json")["bank"]["channels"] == 3
    assert "Already trained" in cochsep(*train).out


def test_a_single_run_waits_for_the_job_that_has_its_folder(cochsep, corpus, monkeypatch):
    keys = ["train", f"corpus={corpus}", *QUICK]
    cochsep(*keys, "output=other")
    waiting = Event()
    monkeypatch.setattr(runs._log, "info", lambda *_: waiting.set())
    with held(Path("model/.run-0.lock").absolute()) as holder, ThreadPoolExecutor(1) as pool:

        def finish_first():
            waiting.wait(PATIENCE_S)
            shutil.copytree("other", "model", dirs_exist_ok=True)
            holder.kill()

        pool.submit(finish_first)
        assert "already holds a model" in cochsep(*keys, "seed=1", "output=model").err
    assert read_json("model/model.json") == read_json("other/model.json")


def test_a_dotted_name_covers_the_module_that_holds_it(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    found = set()
    for number in (0, 1):
        text = f"from functools import partial\nf = partial(round, ndigits={number})"
        (tmp_path / "held_feature.py").write_text(text)
        digests._source.cache_clear()  # As in a new process.
        digests._scan.cache_clear()
        found.add(digests.code_digest("held_feature.f"))
    assert len(found) == 2


def test_negative_numbers_in_a_table_stay_numbers(tmp_path):
    values = ["-5", "-0.25", "-1e-05", "-5+A1", "-5\n", "-"]
    write_csv(tmp_path / "a.csv", [{"key": value} for value in values])
    expected = b"key\r\n-5\r\n-0.25\r\n-1e-05\r\n'-5+A1\r\n\"'-5\n\"\r\n'-\r\n"
    assert (tmp_path / "a.csv").read_bytes() == expected


def test_a_quoted_tilde_in_the_caches_variable_is_the_home_folder(monkeypatch):
    monkeypatch.setenv("COCHSEP_CACHE", "~/scratch")
    assert default_cache() == Path.home() / "scratch"


def test_shards_on_different_kinds_of_node_write_one_model(cochsep, corpus, monkeypatch):
    keys = ["train", f"corpus={corpus}", *QUICK, "svm.solver=auto", "shards=2", "output=model"]
    assert "This shard is done" in cochsep(*keys, "shard=0").out
    monkeypatch.setattr(torch, "__version__", "2.11.0")  # Its features are cached apart.
    exact = "cuml", ExactSolver(libsvm_classifier())
    monkeypatch.setattr(training, "choose_solver", lambda *_: exact)
    assert "Wrote model" in cochsep(*keys, "shard=1").out
    assert read_json("model/model.json")["solver"] == "compact+cuml"


def test_the_sources_are_part_of_the_data_from_inside_the_mixtures_folder(tmp_path, monkeypatch):
    for folder in ("mix", "s1", "s2"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "a.wav").write_text(folder)
    monkeypatch.chdir(tmp_path / "mix")
    before = data_fingerprint({"mixtures": Path()})
    (tmp_path / "s1/a.wav").write_text("s2")
    assert data_fingerprint({"mixtures": Path()}) != before
