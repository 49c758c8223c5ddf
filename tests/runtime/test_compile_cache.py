import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from cochsep.runtime import compile_cache


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has ELF")
def test_only_libraries_that_are_not_whole_are_deleted(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(compile_cache, "_LINKING_S", 0)
    if not (library := find_spec("_ctypes")).has_location:
        pytest.skip("needs a library as a linker wrote it")
    whole = Path(library.origin).read_bytes()
    contents = {"whole": whole, "cut": whole[:-1], "empty": b"", "zeros": bytes(len(whole))}
    (tmp_path / "ab").mkdir()
    for name, content in contents.items():
        (tmp_path / f"ab/{name}.main.so").write_bytes(content)
    compile_cache.mend_compile_cache()
    assert [path.name for path in tmp_path.glob("ab/*")] == ["whole.main.so"]
