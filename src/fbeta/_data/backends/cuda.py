"""Tensors on a CUDA device, where some algorithms have kernels of their own (docs/gpu.md)."""

import os
import sys
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from functools import cache, cached_property
from importlib import import_module
from typing import Any, Self, cast

import numpy as np

from fbeta import _cuda
from fbeta._core.devices import accelerator_of, upload
from fbeta._core.messages import quietly, warn
from fbeta._core.types import Array, Data
from fbeta._data.backends.backend import Index
from fbeta._data.backends.dense import Dense
from fbeta._data.conversion import Names, as_array, float_format

_SCORE_DTYPES = frozenset({"float32", "float16", "bfloat16"})
LABEL_DTYPES = _SCORE_DTYPES | {"bool", "uint8", "int8", "int16", "int32", "int64"}
_OLDEST_TRITON = (3, 6)
_OLDEST_CARD = (8, 0)
_SAMPLE_SIZE = 256  # This is as many scores as `score_scale` asks for.
# The devices on which a kernel has failed. None of their kernels runs again in this process.
_distrusted: set[Any] = set()


class Cuda(Dense):
    """A tensor for the kernels. To anything else it is a NumPy array, which is copied on demand."""

    def __init__(self, tensor: Data, name: str) -> None:
        self.tensor = tensor.detach().as_subclass(sys.modules["torch"].Tensor)
        super().__init__(tensor, name, None, float_format(tensor, np.dtype(np.float32)))
        del self.array
        self.shape = tuple(tensor.shape)
        self._sample: Array | None = None

    @classmethod
    def made_of(cls, array: Array, device: Any, dtype: Any) -> Self:
        """Put an array from the host on a device, rounded to one of torch's dtypes."""
        return cls(upload(array, device).to(dtype), "trial")

    @cached_property
    def array(self) -> Array:
        """The copy on the host."""
        return as_array(self.tensor, self.name)

    def holding(self, array: Data) -> Self:
        """Return a back end on the host, where anything that is made from the copy lies."""
        return cast(Self, Dense(array, self.name, None, self.precision))

    def named(self, columns: Names | None) -> Self:
        return self if columns is None else self.holding(self.array).named(columns)

    def sample(self, size: int) -> Array:
        """Return the sample that came with the kernels' results, if one did."""
        return super().sample(size) if self._sample is None else self._sample

    def excerpts(self, places: list[Index]) -> list[Array]:
        """Fetch just these parts, which costs a wait but no copy of the whole."""
        return self.fetch(*(self.tensor[place].float() for place in places))

    def upload(self, array: Array) -> Any:
        return upload(array, self.tensor.device)

    def look_up(self, labels: Array, codes: Any) -> Data:
        """Return ``labels[codes]`` for a tensor of codes. No tensor holds text, so NumPy does."""
        if labels.dtype.kind not in "biuf":
            return labels.take(as_array(codes, "codes"))
        if labels.dtype == np.int64 and np.array_equal(labels, np.arange(len(labels))):
            return codes.long()
        # As bits of the same width, since torch cannot index most unsigned types.
        torch = sys.modules["torch"]
        bits = self.upload(labels.view(f"i{labels.itemsize}"))
        found = torch.where(codes, bits[1], bits[0]) if codes.dtype == torch.bool else bits[codes]
        return found.view(torch.from_numpy(np.empty(0, labels.dtype)).dtype)

    def fetch(self, *tensors: Any, with_sample: bool = False) -> list[Array]:
        """Wait for the device, once a call, and bring these results to the host."""
        if not with_sample:
            return _cuda.fetch(*tensors)
        size = self.tensor.numel()
        step = size // _SAMPLE_SIZE | 1
        places = sys.modules["torch"].arange(0, size, step, device=self.tensor.device)
        *results, self._sample = _cuda.fetch(*tensors, self.tensor.take(places).float())
        return results

    def check_kernels(self, agree: Callable[..., bool], *form: Hashable) -> None:
        """Raise unless ``agree(device, *form)``, which tries a small problem on device and host.

        Triton compiles a kernel anew for each dtype, measure and kind of shape. So the `form` names
        those, and each form is tried once.
        """
        _check_once(agree, self.tensor.device, *form)

    @contextmanager
    def falling_back(self) -> Iterator[None]:
        """If a kernel fails, leave the block and say so. The caller then turns to the host."""
        try:
            yield
        except (ValueError, TypeError, Warning, sys.modules["torch"].cuda.OutOfMemoryError):
            raise  # These are about the call, and not about the kernels.
        except Exception as error:
            device = self.tensor.device
            _distrusted.add(device)
            warn(f"the kernels failed on {device}, so its tensors are copied to the host: {error}")


@cache
def _check_once(agree: Callable[..., bool], device: Any, *form: Hashable) -> None:
    try:
        with quietly():
            is_right = agree(device, *form)
    except (ValueError, IndexError):  # The problem is sound, so the kernels' output was not.
        is_right = False
    if not is_right:
        raise RuntimeError("their answer to a small problem differs from the host's")


def suits_kernels(data: Data, dtypes: frozenset[str] = _SCORE_DTYPES) -> bool:
    """Tell whether this is a dense tensor with items, on a device that may run the kernels."""
    device = accelerator_of(data)
    if device is None or isinstance(data, list | tuple):
        return False
    if os.environ.get("FBETA_CUDA") == "0" or device in _distrusted:
        return False
    is_dense = data.layout == sys.modules["torch"].strided and not data.is_nested
    has_dtype = str(data.dtype).removeprefix("torch.") in dtypes
    return is_dense and has_dtype and data.ndim > 0 and data.numel() > 0 and has_kernels(device)


@cache
def has_kernels(device: Any) -> bool:
    """Tell whether Triton supports this card, and a recent Triton is installed."""
    from importlib.metadata import PackageNotFoundError, version  # It is slow to import.

    torch = sys.modules["torch"]
    if device.type != "cuda" or torch.version.hip:
        return False
    try:
        triton = tuple(int(part) for part in version("triton").split(".")[:2])
    except PackageNotFoundError:
        return False
    if triton < _OLDEST_TRITON or torch.cuda.get_device_capability(device) < _OLDEST_CARD:
        return False
    return _triton_starts()


def _triton_starts() -> bool:
    """Try to start Triton. It builds a launcher, and many containers have no C compiler."""
    try:
        import_module("triton").runtime.driver.active.get_current_target()
    except Exception as error:
        warn(f"Triton cannot start ({error}), so tensors are copied to the host")
        return False
    return True
