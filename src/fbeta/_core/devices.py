"""Tensors on an accelerator: noticing them, and sending results back to where they came from."""

import sys
from typing import Any

import numpy as np

from fbeta._core.types import Array, Data

# The kinds of device whose tensors give NumPy results.
HOSTS = frozenset({"cpu"})


def accelerator_of(data: Data) -> Any:
    """Return the device of a tensor or of a list of tensors, or None for the host."""
    while isinstance(data, list | tuple) and data:
        data = data[0]
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(data, torch.Tensor) or data.device.type in HOSTS:
        return None
    return data.device


def beside(given: Data, result: Data) -> Data:
    """Move a result, or a list of them, to the accelerator that has the user's data, if any.

    What no tensor can hold, such as text, stays as it is.
    """
    device = accelerator_of(given)
    if device is None:
        return result
    if isinstance(result, list):
        return [beside(given, each) for each in result]
    if isinstance(result, np.ndarray) and result.dtype.kind in "biuf":
        return upload(result, device)
    return result


def upload(array: Array, device: Any) -> Any:
    """Copy an array to the device. For CUDA the copy is queued, and not waited for."""
    if device.type == "mps" and array.dtype == np.float64:  # Apple's GPUs have no float64.
        array = array.astype(np.float32)
    tensor = sys.modules["torch"].from_numpy(np.require(array, requirements=["C", "W"]))
    if device.type != "cuda":
        return tensor.to(device)
    # A copy from pageable memory would first wait for all that is on the stream.
    return tensor.pin_memory().to(device, non_blocking=True)
