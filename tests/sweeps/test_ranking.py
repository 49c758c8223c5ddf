import pytest

from cochsep.errors import ConfigError
from cochsep.sweeps.ranking import rank
from cochsep.sweeps.results import Scores, SweepJob, job_of_evaluation, job_of_model


def job(name, dev, test=None, mixtures="x", task="unvoiced", model=None, **config):
    scores = {"dev": Scores(mixtures, {"hit_fa": dev, "e_m": dev, "all_zero_mask.hit_fa": 0})}
    scores |= {} if test is None else {"test": Scores("t", {"hit_fa": test})}
    return SweepJob(name, task=task, model_id=model or name, config=config, scores=scores)


def trained(name, channels=128, solver="compact", network=()):
    settings = {"task": "unvoiced", "bank": {"channels": channels}, "svm": {"C": ord(name)}}
    development = {"fingerprint": "x", "speakers": ["fcjf0", "bob"]}
    data = {"network": {"speakers": network}, "development": development}
    card = {"id": name, "settings": settings, "solver": solver, "data": data}
    return job_of_model(name, card | {"scores": {"hit_fa": 1}})


def evaluated(name, **summary):
    return job_of_evaluation(
        name, {"task": "unvoiced", "config": {"mixing": None}, "hit_fa": 1, **summary}
    )


def places(report):
    return [(row["job"], row["rank"]) for row in report.rows if row["status"] != "baseline"]


def test_the_task_sets_the_direction_and_ties_share_a_rank():
    scores = {"a": 10, "b": 30, "c": 10, "d": None}
    up, down = (
        rank([job(name, score, task=task) for name, score in scores.items()])
        for task in ("unvoiced", "stops")
    )
    assert places(up) == [("b", 1), ("a", 2), ("c", 2), ("d", None)]
    assert places(down) == [("a", 1), ("c", 1), ("b", 3), ("d", None)]


def test_jobs_with_other_development_mixtures_are_ranked_apart():
    report = rank([job("easy", 90, mixtures="y"), job("a", 10), job("b", 20)])
    assert [(row["job"], row["set"], row["rank"]) for row in report.rows] == [
        ("b", 1, 1),
        ("a", 1, 2),
        ("all-zero mask", 1, None),
        ("easy", 2, 1),
        ("all-zero mask", 2, None),
    ]
    assert "2 sets" in report.notes[0]


def test_other_banks_have_other_ideal_masks_and_are_ranked_apart():
    jobs = [trained(name, size) for name, size in {"a": 128, "b": 128, "c": 64}.items()]
    assert [row["set"] for row in rank(jobs).rows] == [1, 1, 1, 2, 2]


def test_a_solver_that_the_device_chose_is_shown_if_it_varied():
    assert rank([trained("a"), trained("b")]).keys == ["svm.C"]
    rows = rank([trained("a"), trained("b", solver="cuml")]).rows
    assert [row["svm.solver"] for row in rows] == ["compact", "cuml", ""]


def test_scores_on_speakers_heard_in_training_are_marked():
    rows = rank([trained("a", network=["ann"]), trained("b", network=["dr1fcjf0"])]).rows
    assert [bool(row["cause"]) for row in rows] == [False, True, False]
    (row, _) = rank([evaluated("a", speakers_heard_in_training=["ann", "bob"])]).rows
    assert "2 of its test speakers" in row["cause"]


def test_test_scores_rank_only_when_asked():
    jobs = [job("a", 10, 70), job("b", 20, 60)]
    assert places(rank(jobs)) == [("b", 1), ("a", 2)]
    assert places(rank(jobs, "test_hit_fa")) == [("a", 1), ("b", 2)]
    one_model = [job("a", 10, 60, model="m"), job("b", 10, 70, model="m")]
    assert places(rank(one_model)) == [("a", None), ("b", None)]


def test_only_keys_that_vary_become_columns():
    report = rank([job("a", 2, C=[1.0], seed=0), job("b", 1, C=[1.0, 4.0], seed=0)])
    assert (report.keys, [row["C"] for row in report.rows]) == (["C"], ["1", "[1,4]", ""])


def test_other_tasks_and_unknown_scores_are_refused():
    with pytest.raises(ConfigError, match="stops and unvoiced"):
        rank([job("a", 1), job("b", 1, task="stops")])
    with pytest.raises(ConfigError, match="dev_hit_fa"):
        rank([job("a", 1)], "test_hit_fa")
