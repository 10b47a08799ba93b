"""Every kernel compiles for a card, which the interpreter does not show."""

import ast
import json
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

import fbeta


def launched_kernels():
    """The names of those that the source passes to `launch`, or to `run` which calls it."""
    names = set()
    for file in Path(fbeta.__file__).with_name("_cuda").glob("*.py"):
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Call) and ast.unparse(node.func).endswith(("launch", ".run")):
                names.add(ast.unparse(node.args[0]))
    return names - {"kernel"}


@pytest.mark.compiled
@pytest.mark.skipif(find_spec("triton") is None, reason="needs Triton")
def test_each_kernel_compiles_and_fits_its_registers():
    command = [sys.executable, Path(__file__).with_name("compile_kernels.py")]
    environment = os.environ | {"TRITON_INTERPRET": "0"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    kernels = json.loads(done.stdout)
    assert {name for name, _, _ in kernels} == launched_kernels()
    assert [name for name, _, spilled in kernels if spilled] == []
