"""Numba's private parts are where we use them, and a fault in the cache costs only time."""

import errno
import runpy
import subprocess
import sys
from pathlib import Path
from types import ModuleType

import numba
import pytest
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.cpu import CPUTargetOptions

pytestmark = pytest.mark.compiled


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Define a kernel afresh, as a new process would."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setitem(sys.modules, "kernels", ModuleType("kernels"))
    source = tmp_path / "kernels.py"

    def start(step=1):
        text = f"from fbeta._core.jit import kernel\n@kernel\ndef add(x):\n    return x + {step}\n"
        if not source.exists() or source.read_text() != text:
            source.write_text(text)
        return runpy.run_path(str(source), run_name="kernels")["add"]

    return start


def test_what_is_replaced_or_overridden_is_still_there():
    # Were one renamed, ours would be set beside it, and silently never be called.
    dispatcher = numba.njit(full_disk)
    for name in ("_cache", "typeof_pyval", "_compile_for_args"):
        assert hasattr(dispatcher, name)
    assert hasattr(FunctionCache, "save_overload")
    assert hasattr(FunctionCache(full_disk), "_cache_file")
    for name in ("save", "load", "_load_index"):
        assert hasattr(IndexDataCacheFile, name)


def test_the_private_options_are_still_known():
    for option in ("_nrt", "no_cpython_wrapper", "no_cfunc_wrapper"):
        assert hasattr(CPUTargetOptions, option)


def flip_a_byte(content):
    middle = len(content) // 2
    return content[:middle] + bytes([content[middle] ^ 0xFF]) + content[middle + 1 :]


def full_disk(*_):
    raise OSError(errno.ENOSPC, "No space left on device")


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize(
    "damage",
    [
        lambda _: b"",
        lambda content: content[:-40],
        lambda content: bytes(len(content)),
        flip_a_byte,
    ],
    ids=["empty", "cut", "zeroed", "flipped"],
)
def test_a_damaged_file_is_compiled_again_and_replaced(start, tmp_path, suffix, damage):
    start()(1)
    (file,) = Path(tmp_path).rglob(f"*.{suffix}")
    file.write_bytes(damage(file.read_bytes()))
    damaged = start()
    assert damaged(1) == 2
    assert not damaged.stats.cache_hits
    mended = start()
    assert mended(1) == 2
    assert mended.stats.cache_hits


@pytest.mark.parametrize("failing", ["_save_index", "_save_data"])
def test_a_failed_write_neither_stops_the_call_nor_revives_older_code(start, monkeypatch, failing):
    assert start(step=1)(1) == 2
    monkeypatch.setattr(IndexDataCacheFile, failing, full_disk)
    assert start(step=10)(1) == 11
    assert start(step=10)(1) == 11


def test_a_change_to_a_kernel_in_another_file_is_noticed(start, tmp_path):
    source = tmp_path / "caller.py"
    source.write_text(
        "from fbeta._core.jit import kernel\n@kernel\ndef twice(x):\n    return add(add(x))\n"
    )
    for step in (1, 10):
        twice = runpy.run_path(str(source), {"add": start(step)}, "kernels")["twice"]
        assert twice(1) == 1 + 2 * step


def test_defining_kernels_imports_neither_numba_nor_scipy():
    program = (
        "import sys, fbeta._core.narrowing, fbeta._data.backends, fbeta._core.measure_names\n"
        "print({'numba', 'scipy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"
