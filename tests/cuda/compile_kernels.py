"""Compile what real calls would launch for an H100, without one; print each kernel's resources.

The calls get tensors of the meta device. Those hold no values, so anything that would wait for a
card behind our back, such as ``.item()`` or a boolean index, fails here.
"""

import json
import re
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import torch
import triton
from triton.backends.compiler import GPUTarget

import fbeta
import fbeta._cuda
import fbeta._data.backends.cuda


class Driver:
    """Enough of one to compile."""

    def get_current_device(self):
        return 0

    def get_current_stream(self, device):
        return 0

    def get_current_target(self):
        return GPUTarget("cuda", 90, 32)


def resources(kernel):
    """Registers for each thread, and the bytes that did not fit them."""
    with tempfile.TemporaryDirectory() as folder:
        cubin = Path(folder, "kernel.cubin")
        cubin.write_bytes(kernel.asm["cubin"])
        command = [triton.knobs.nvidia.cuobjdump.path, "--dump-resource-usage", cubin]
        usage = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return [int(number) for number in re.search(r"REG:(\d+) STACK:(\d+)", usage).groups()]


def compile_launches():
    """From here on a launch only compiles. Returns where the kernels will be gathered."""
    compiled = {}

    def compiler(function, grid):
        def compile_for(*arguments, **options):
            kernel = function.run(*arguments, grid=grid, warmup=True, **options)
            compiled[kernel.hash] = kernel

        return compile_for

    triton.runtime.driver.set_active(Driver())
    triton.JITFunction.__getitem__ = compiler
    fbeta._data.backends.cuda.has_kernels = lambda _: True
    fbeta._data.backends.cuda.Cuda.check_kernels = lambda *_: None
    fbeta._cuda.fetch = lambda *tensors: [np.zeros(each.shape) for each in tensors]
    return compiled


def blank(*shape, dtype=torch.float32):
    return torch.empty(shape, dtype=dtype, device="meta")


def call_each_kernel(dtype=torch.float32, **measure):
    frame = blank(1, 19, 1024, 2048, dtype=dtype)
    masks = {"axis": (2, 3), "zero_division": 1, **measure}
    fbeta.decide(frame, **masks)
    fbeta.decide(blank(1000, 100, dtype=dtype), axis=1, zero_division=1, **measure)
    fbeta.decide(frame, class_axis=1, presence="independent", **masks)
    fbeta.decide(frame, class_axis=1, **masks | {"zero_division": np.nan})
    labels = blank(4, 512, 512, dtype=torch.int64)
    arguments = fbeta._data.arguments.Arguments(axis=(1, 2), classes=range(3), ignore_index=255)
    fbeta._assess.score.count_on_device(labels, labels, arguments)


def call_other_forms():
    call_each_kernel(torch.bfloat16, metric="jaccard", logits=True)
    call_each_kernel(torch.float16)
    for shape in (1, 1), (9, 1024), (3, 1025), (32, 512 * 512), (1, 1 << 30):
        fbeta.decide(blank(*shape), axis=1, zero_division=1)
    for shape in (8, 2, 99_999), (1, 150, 512 * 512), (1, 512, 4096):
        fbeta.decide(blank(*shape), class_axis=1, axis=2, zero_division=1, presence="peak")
    for logits in False, True:
        rule = fbeta.tune([0, 1, 2], np.eye(3) * (1 + logits), average="macro", logits=logits)
        rule.predict(blank(1000, 3))
    fbeta._cuda.count_labels(*[blank(1, 1, dtype=torch.bool)] * 2, blank(4), None)


if __name__ == "__main__":
    import fbeta._assess.score

    warnings.filterwarnings("error", "the kernels failed")
    kernels = compile_launches()
    call_each_kernel()
    if "--all" in sys.argv:
        call_other_forms()
    print(json.dumps([[kernel.name, *resources(kernel)] for kernel in kernels.values()]))
