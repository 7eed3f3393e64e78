"""The kernel cache and other processors, in fresh processes."""

import os
import platform
import subprocess
import sys

import pytest

SMALL_KERNEL = """
import numpy as np
from bksvd_cli.kernels.compiler import announcing_compilation
from bksvd_cli.model.patches import patch_means
with announcing_compilation(lambda: print("compiling")):
    print(patch_means(np.ones((4, 4), np.float32), 2)[0, 0])
"""


def run(*arguments, **environment):
    command, environment = [sys.executable, *arguments], {**os.environ, **environment}
    return subprocess.run(
        command, env=environment, capture_output=True, text=True, check=True
    ).stdout


def test_a_kernel_is_compiled_once_and_again_if_its_cache_is_damaged(tmp_path):
    def output():
        return run("-c", SMALL_KERNEL, NUMBA_CACHE_DIR=str(tmp_path)).split()

    assert [output(), output()] == [["compiling", "1.0"], ["1.0"]]
    for entry in tmp_path.rglob("*.nb?"):
        entry.write_bytes(entry.read_bytes()[:40])
    assert [output(), output()] == [["compiling", "1.0"], ["1.0"]]


def test_an_unwritable_cache_does_not_stop_a_run(tmp_path):
    (tmp_path / "file").touch()
    assert run("-c", SMALL_KERNEL, NUMBA_CACHE_DIR=str(tmp_path / "file")).split()[-1] == "1.0"


@pytest.mark.skipif(platform.machine() != "x86_64", reason="names an x86 processor")
def test_the_kernels_are_right_with_narrow_registers_too():
    tests = (
        "tests/model/test_groups.py",
        "tests/restore/denoise/test_white_noise.py::test_each_quality",
    )
    narrow = {"NUMBA_CPU_NAME": "x86-64-v2", "NUMBA_CPU_FEATURES": ""}
    assert " passed" in run("-m", "pytest", "-p", "no:cacheprovider", *tests, **narrow)
