import importlib
import sys
from types import SimpleNamespace

KERNEL = """
from made_up_limits import LIMIT
from windows.compiled import kernel

@kernel
def limit():
    return LIMIT
"""


def test_the_cache_is_used_until_an_imported_constant_changes(tmp_path, monkeypatch):
    (tmp_path / "made_up_kernel.py").write_text(KERNEL)
    monkeypatch.syspath_prepend(tmp_path)
    for value, hits in ((48, 0), (48, 1), (72, 0)):
        monkeypatch.setitem(sys.modules, "made_up_limits", SimpleNamespace(LIMIT=value))
        monkeypatch.delitem(sys.modules, "made_up_kernel", raising=False)
        limit = importlib.import_module("made_up_kernel").limit
        assert limit() == value
        assert limit.stats.cache_hits.total() == hits
