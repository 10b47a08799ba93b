"""These tests run on a card if there is one, and otherwise under Triton's interpreter."""

import os
import warnings
from contextlib import contextmanager

import numpy as np
import pytest
import torch

from fbeta._data.backends import cuda

ON_A_CARD = torch.cuda.is_available()
if not ON_A_CARD:  # Triton reads this when it is imported.
    os.environ["TRITON_INTERPRET"] = "1"


class Device:
    """Puts arrays on the device, and watches what a call does there."""

    name = "cuda" if ON_A_CARD else "cpu"

    def __init__(self, monkeypatch):
        self.fetches = 0
        self.copies = 0
        self._monkeypatch = monkeypatch
        self._count("fbeta._data.conversion", "_from_tensor", "copies")

    def put(self, array, dtype=None):
        return torch.tensor(np.asarray(array), device=self.name).to(dtype)

    def get(self, tensor):
        """What the host's own code should see. The tensor must be on the device."""
        assert tensor.device.type == self.name
        tensor = tensor.detach().cpu()
        return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy()

    def in_one_wait(self, call, *arguments, **keywords):
        """The result of a call that must run in the kernels."""
        self.fetches = self.copies = 0
        with _waits("error"):
            result = call(*arguments, **keywords)
        assert (self.fetches, self.copies) == (1, 0)
        return result

    def use_kernels(self):
        self._count("fbeta._cuda", "fetch", "fetches")
        if ON_A_CARD:
            allowed = _waits("default")(torch.cuda.Stream.synchronize)  # That of `fetch`.
            self._monkeypatch.setattr(torch.cuda.Stream, "synchronize", allowed)
        else:
            self._monkeypatch.setattr("fbeta._data.backends.cuda.has_kernels", lambda _: True)
        self.tile()

    def tile(self, **sizes):
        """By default, such that a few thousand items take two parts of several tiles."""
        from fbeta._cuda.launching import Tiling

        small = {"longest_short_set": 32, "tile": 1024, "fewest_tiles": 1, "most_parts": 2}
        tiling = Tiling(**small | {"class_tile": 8192, "programs": 4} | sizes)
        self._monkeypatch.setattr("fbeta._cuda.launching.TILING", tiling)

    def _count(self, module, name, counter):
        original = getattr(pytest.importorskip(module), name)

        def counted(*arguments):
            setattr(self, counter, getattr(self, counter) + 1)
            return original(*arguments)

        self._monkeypatch.setattr(f"{module}.{name}", counted)


@contextmanager
def _waits(mode):
    """What torch does when the host waits for a card: "error", or by "default" nothing."""
    if not ON_A_CARD:
        yield
        return

    def set_mode(mode):
        with warnings.catch_warnings(action="ignore"):  # It calls itself a prototype.
            torch.cuda.set_sync_debug_mode(mode)

    before = torch.cuda.get_sync_debug_mode()
    set_mode(mode)
    try:
        yield
    finally:
        set_mode(before)


@pytest.fixture
def accelerator(monkeypatch):
    """One without kernels. Without a card, CPU tensors play the part."""
    if not ON_A_CARD:
        monkeypatch.setattr("fbeta._core.devices.HOSTS", frozenset())
    with monkeypatch.context() as patch:
        patch.setattr("fbeta._data.backends.cuda.has_kernels", lambda _: False)
        yield Device(monkeypatch)


@pytest.fixture
def device(new_device, monkeypatch):
    """One whose kernels count as checked, so that a test sees the waits of its own call alone."""
    monkeypatch.setattr("fbeta._data.backends.cuda.Cuda.check_kernels", lambda *_: None)
    return new_device


@pytest.fixture
def new_device(monkeypatch):
    """One with kernels, which have never been used."""
    # Earlier interpreters fail with NumPy 2.4.
    pytest.importorskip("triton", minversion="3.6" if ON_A_CARD else "3.9")
    if not ON_A_CARD:
        monkeypatch.setattr("fbeta._core.devices.HOSTS", frozenset())
        _tame_interpreter(monkeypatch)
    monkeypatch.setattr("fbeta._data.backends.cuda._distrusted", set())
    cuda._check_once.cache_clear()
    device = Device(monkeypatch)
    device.use_kernels()
    return device


def _tame_interpreter(monkeypatch):
    from triton.runtime import interpreter

    # Before every call of a function it patches the language again, which is most of its time.
    patch_language = interpreter._patch_lang
    patched = {}

    def patch_once(function):
        package = function.__module__.partition(".")[0]
        if package not in patched:
            patched[package] = patch_language(function)
        return patched[package]

    def launch(*arguments, run=interpreter.GridExecutor.__call__, **options):
        patched.clear()
        with np.errstate(all="ignore"):  # A card does not warn of what a `where` discards.
            return run(*arguments, **options)

    monkeypatch.setattr(interpreter, "_patch_lang", patch_once)
    monkeypatch.setattr(interpreter.GridExecutor, "__call__", launch)
