import pytest

from cochsep.store import digests


@pytest.mark.parametrize("installed", [True, False])
def test_an_import_counts_as_the_users_code_unless_pip_put_it_there(
    installed, tmp_path, monkeypatch
):
    (package := tmp_path / "target/some_library").mkdir(parents=True)
    (package / "__init__.py").touch()
    if installed:
        (tmp_path / "target/some_name-1.0.dist-info").mkdir()
    (tmp_path / "some_feature.py").write_text("import some_library.part\n")
    for folder in (tmp_path, package.parent):
        monkeypatch.syspath_prepend(folder)

    def with_part(code):
        (package / "part.py").write_text(code)
        digests._source.cache_clear()
        digests._scan.cache_clear()
        return digests.code_digest("some_feature")

    assert (with_part("gain = 1") == with_part("gain = 2")) == installed
