import csv
import subprocess
import sys
from random import Random

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from cochsep.errors import AudioError, CochsepError
from cochsep.learning import trainer
from cochsep.learning.batches import piece_sizes, reused
from cochsep.runtime import prefetch
from tests.learning import toy
from tests.learning.toy import Curve, Fit, trained


def curves(output):
    with (output / "training/network.csv").open() as file:
        return list(csv.DictReader(file))


def test_an_interrupted_training_ends_where_an_unbroken_one_does(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        trained(tmp_path / "broken", Curve(failing_draw=30), Curve(), uses=1)
    rest = Curve()
    resumed = trained(tmp_path / "broken", rest, Curve(), uses=1)
    assert rest.draws == 45 - 20
    torch.testing.assert_close(resumed, trained(tmp_path / "whole", None, Curve(), uses=1))
    assert curves(tmp_path / "broken") == curves(tmp_path / "whole")


def test_a_damaged_checkpoint_is_not_trusted(tmp_path):
    whole = trained(tmp_path)
    (path,) = tmp_path.glob("checkpoints/*")
    content = path.read_bytes()
    start = 8 + int.from_bytes(content[:8], "little")
    path.write_bytes(content[:start] + content[start:].replace(b"\x3e", b"\x3d"))
    torch.testing.assert_close(trained(tmp_path), whole)


def test_a_checkpoint_serves_only_the_request_that_left_it(tmp_path):
    whole, same, other = trained(tmp_path, uses=1), Curve(), Curve()
    torch.testing.assert_close(trained(tmp_path, same, uses=1), whole)
    trained(tmp_path, other, uses=1, learning_rate=0.01)
    assert (same.draws, other.draws) == (0, 45)


def test_the_curves_hold_each_term_and_reach_tensorboard(tmp_path):
    trained(tmp_path, development=Curve())
    rows = curves(tmp_path)
    assert [int(row["step"]) for row in rows if row["development_loss"]] == [20, 40, 45]
    for row in rows:
        terms = float(row["square_loss"]) + float(row["size_loss"])
        assert float(row["loss"]) == pytest.approx(terms, rel=1e-4)
    assert float(rows[0]["learning_rate"]) == pytest.approx(0.02 * 2 / 30, rel=1e-4)
    assert float(rows[-1]["loss"]) < 0.5 * float(rows[0]["loss"])
    events = EventAccumulator(str(tmp_path / "training/network")).Reload().Scalars("loss")
    assert [event.step for event in events] == [int(row["step"]) for row in rows]
    assert [e.value for e in events] == pytest.approx([float(r["loss"]) for r in rows], rel=1e-4)
    assert (tmp_path / "training/network.png").read_bytes().startswith(b"\x89PNG")


def test_a_small_batch_does_not_leave_the_choice_of_weights_to_one_example(tmp_path):
    held_out = Curve()
    trained(tmp_path, development=held_out, steps=40, batch_size=1)
    assert held_out.draws > 1


def test_the_weights_that_did_best_on_development_are_kept(tmp_path):
    # These examples teach the opposite, so the earliest weights suit them best.
    opposite = Curve(sign=-1)
    kept = trained(tmp_path / "watched", development=opposite)
    scores = [float(r["development_loss"] or "inf") for r in curves(tmp_path / "watched")]
    assert min(scores) < scores[-1]
    network = toy.Fit()
    network.load_state_dict(kept)
    points = [opposite.draw(1, Random(f"0/development/{n}")) for n in range(5)]
    losses = [sum(toy.loss(network(x), y).values()).item() for x, y in points]
    assert sum(losses) / 5 == pytest.approx(min(scores), rel=1e-4)
    torch.testing.assert_close(trained(tmp_path / "watched", development=opposite), kept)


def test_the_last_weights_are_kept_if_earlier_ones_led_only_by_chance(tmp_path):
    class Undecided(Curve):
        def draw(self, size, rng):
            self.sign = -1 if self.draws % 2 else 1.2
            return super().draw(size, rng)

    kept = trained(tmp_path / "watched", development=Undecided())
    scores = [float(r["development_loss"] or "inf") for r in curves(tmp_path / "watched")]
    assert min(scores) < scores[-1]
    torch.testing.assert_close(kept, trained(tmp_path / "unwatched"))


def test_two_processes_train_as_one_does_in_two_pieces_and_resume(tmp_path):
    launch = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
    subprocess.run([*launch, "--local-addr=127.0.0.1", toy.__file__, tmp_path], check=True)
    (first, draws), (second, _) = (torch.load(tmp_path / f"{rank}.pt") for rank in range(2))
    assert draws < 23
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    # Orthogonalising magnifies rounding in a gradient's weak directions.
    torch.testing.assert_close(first, trained(tmp_path / "one", room=3), rtol=0, atol=1e-3)
    for shared, alone in zip(curves(tmp_path), curves(tmp_path / "one"), strict=True):
        assert float(shared["loss"]) == pytest.approx(float(alone["loss"]), rel=1e-2)


def test_running_out_of_memory_on_one_example_is_an_error(tmp_path):
    with pytest.raises(CochsepError, match="out of memory"):
        trained(tmp_path, room=0)


def test_workers_change_no_weight(tmp_path, monkeypatch):
    alone = trained(tmp_path / "alone", steps=8)
    monkeypatch.setattr(prefetch, "worker_count", lambda device: 2)
    examples = Curve()
    torch.testing.assert_close(trained(tmp_path / "helped", examples, steps=8), alone)
    assert examples.draws == 0


def test_a_workers_error_keeps_its_message(monkeypatch):
    def read(name):
        raise AudioError(f"{name}: is silent.")

    monkeypatch.setattr(prefetch, "worker_count", lambda device: 1)
    with pytest.raises(AudioError, match=r"^a\.wav: is silent\.$"):
        list(prefetch.in_workers(read, ["a.wav"], torch.device("cpu")))


def test_divergence_is_an_error(tmp_path):
    with pytest.raises(trainer.ModelError, match="diverged"):
        trained(tmp_path, Curve(sign=float("nan")), steps=2)


def test_batches_are_made_once_reused_and_the_same_after_a_restart():
    asked = []
    drawn = list(reused(lambda numbers: asked.extend(numbers) or iter(numbers), range(600), 3))
    assert sorted(asked) == list(range(200))
    assert drawn.count(100) == 3
    assert list(reused(iter, range(401, 600), 3)) == drawn[401:]


def test_a_short_training_holds_few_of_its_batches():
    drawn = list(reused(iter, range(200), 3))
    assert max(len(set(drawn[:step]) & set(drawn[step:])) for step in range(200)) <= 2 * 4 + 1


@pytest.mark.parametrize(("size", "pieces"), [(5, 2), (6, 4), (3, 3), (7, 1)])
def test_pieces_are_even_and_add_up(size, pieces):
    sizes = piece_sizes(size, pieces)
    assert (len(sizes), sum(sizes)) == (pieces, size)
    assert max(sizes) - min(sizes) <= 1


def test_bfloat16_learns_what_float32_does(tmp_path):
    points = Curve().draw(200, Random(0))

    def error(weights):
        network = Fit()
        network.load_state_dict(weights)
        return (network(points.x).y - points.y).square().mean().item()

    exact, rounded = (error(trained(tmp_path, bfloat16=half)) for half in (False, True))
    assert rounded == pytest.approx(exact, rel=0.1)
