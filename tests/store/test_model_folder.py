import pytest
import torch

from cochsep import CochsepError
from cochsep.store import model_folder
from cochsep.store.model_folder import read_model, write_model
from cochsep.tasks.unvoiced.settings import Settings


def put(folder, **values):
    parts = {name: {"weight": torch.tensor([value])} for name, value in values.items()}
    return write_model(folder, Settings(), parts, {"data": {}})


def test_a_part_may_be_left_out_only_if_a_bundled_model_has_the_same_file(tmp_path, monkeypatch):
    monkeypatch.setattr(model_folder, "PRETRAINED", tmp_path)
    put(tmp_path / "a", network=1.0), put(tmp_path / "b", network=2.0, head=3.0)
    put(tmp_path / "c", network=4.0, front=2.0)
    for name in ("b/network", "b/head"):
        (tmp_path / f"{name}.safetensors").unlink()
    with pytest.raises(CochsepError, match=r"b/head\.safetensors: is missing"):
        read_model(tmp_path / "b")
    put(tmp_path / "d", head=3.0)
    parts = read_model(tmp_path / "b").parts
    assert (parts["network"]["weight"], parts["head"]["weight"]) == (2, 3)


def test_a_raised_version_keeps_stored_models_but_an_older_release_refuses_new_ones(
    tmp_path, monkeypatch
):
    old = put(tmp_path / "old", network=1.0)
    with monkeypatch.context() as patch:
        patch.setitem(model_folder._VERSIONS, "periphery", old["definitions"]["periphery"] + 1)
        assert read_model(tmp_path / "old").card["id"] == old["id"]
        put(tmp_path / "new", network=1.0)
    with pytest.raises(CochsepError, match=r"of 'periphery'\. Upgrade"):
        read_model(tmp_path / "new")
