"""Runs every shell block of docs/batch.md as it stands."""

import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import suppress

import numpy as np
import pytest
import tifffile

from tests.commands import COMMAND, PATIENCE, ROOT, environment, load, noisy, rms, save, scene, tree

RECIPES = re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / "batch.md").read_text(), re.DOTALL)
CLUES = (
    "--recursive\n", "for file in", "< damaged.png", "xargs", "jq -r", "#SBATCH", "dask scheduler"
)  # fmt: skip


def recipe(clue):
    [text] = [text for text in RECIPES if clue in text]
    return text


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    """Scans, and `bksvd` and `dask` as programs that run this checkout."""
    folder = tmp_path_factory.mktemp("recipes")
    for seed, (name, sigma) in enumerate({"a b.png": 20, "c.png": 4, "sub/d.png": 20}.items()):
        save(folder / "scans" / name, noisy(seed, sigma=sigma))
    (folder / "bin").mkdir()
    for name, command in (("bksvd", COMMAND), ("dask", [sys.executable, "-m", "dask"])):
        (folder / "bin" / name).write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
        (folder / "bin" / name).chmod(0o755)
    return folder


@pytest.fixture
def folder(template, tmp_path):
    return shutil.copytree(template, tmp_path / "work")


def run(text, folder, **variables):
    path = f"{folder / 'bin'}{os.pathsep}{os.environ['PATH']}"
    with (folder / "log").open("wb") as log:
        shell = subprocess.Popen(
            ["sh", "-e", "-c", text],
            cwd=folder,
            env=environment(PATH=path, **variables),
            stderr=log,
            start_new_session=True,
        )
    try:
        assert shell.wait(PATIENCE) == 0, (folder / "log").read_text()
    finally:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)


@pytest.fixture(scope="module")
def expected(template, tmp_path_factory):
    folder = shutil.copytree(template, tmp_path_factory.mktemp("plain") / "work")
    run(recipe("--recursive\n"), folder)
    assert sorted(tree(folder / "clean")) == ["a b.png", "c.png", "sub/d.png"]
    return tree(folder / "clean")


def test_no_recipe_is_left_untested():
    assert sorted(map(recipe, CLUES)) == sorted(RECIPES)


def test_a_shell_loop(folder):
    run(recipe("for file in"), folder)
    for name in ("a b.tif", "c.tif"):
        assert rms(tifffile.imread(folder / "clean" / name) / 257, scene()) < 8


def test_a_pipe(folder):
    scratch = np.zeros(scene().shape, bool)
    scratch[:, 45:47] = True
    save(folder / "mask.png", scratch * 255)
    save(folder / "damaged.png", np.where(scratch, 255, scene()))
    run(recipe("< damaged.png"), folder)
    assert rms(load(folder / "repaired.png"), scene()) < 2


def test_xargs(folder, expected):
    run(recipe("xargs"), folder)
    assert sorted(tree(folder / "clean").values()) == sorted(expected.values())


@pytest.mark.skipif(not shutil.which("jq"), reason="jq is not installed")
def test_jq(folder):
    run(recipe("jq -r"), folder)
    assert (folder / "noisy.txt").read_text() == "scans/a b.png\n"
    assert (folder / "failures.txt").read_text() == ""


def test_a_job_array(folder, expected):
    for number in range(3):
        run(recipe("#SBATCH"), folder, SLURM_ARRAY_TASK_ID=number, SLURM_ARRAY_TASK_COUNT=3)
    assert tree(folder / "clean") == expected


def test_dask(folder, expected):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        free_port = probe.getsockname()[1]
    run(recipe("dask scheduler").replace("8786", str(free_port)), folder)
    assert tree(folder / "clean") == expected
