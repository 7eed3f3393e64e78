"""Help, completion, and options that cannot apply. None of it may load the numerical code."""

import os
import re
import shlex
from pathlib import Path

import numpy as np
import pytest

from bksvd_cli import __version__, denoise
from bksvd_cli.errors import UsageError
from bksvd_cli.settings import SIGMAS
from tests.commands import bksvd, hooked, noisy, on_terminal, save, tree

IMPORTS = {"PYTHONPROFILEIMPORTTIME": 1}
EVERYWHERE = "--help --jobs --seed --json --quiet --max-pixels --recursive --method --output"
RESTORING = (
    "--quality --sigma --overwrite --dictionary --iterations --max-atoms --reference --format "
    "--depth --shard --cluster --uncertainty --residual --compare --crop --update-coefficients"
)
OPTIONS = {
    "denoise": f"{RESTORING} --strength --noise --noise-model --chroma --hot-pixels",
    "inpaint": f"{RESTORING} --mask --fill --grow --denoise --noise-model",
    "train": "--overwrite --atoms --patch-size --patches --iterations --sigma --dictionary "
    "--atlas --mask",
    "estimate-noise": "--noise --plot",
}


def assert_light(outcome):
    imported = set(re.findall(r"^import time:.*\| +(\w+)", outcome.stderr, re.MULTILINE))
    assert "typer" in imported
    assert not imported & {"numpy", "numba"}


@pytest.mark.parametrize("command", OPTIONS)
def test_help_fits_80_columns_with_examples_first(command):
    outcome = bksvd(command, "-h", env={"COLUMNS": 80, **IMPORTS}, status=0)
    assert_light(outcome)
    text = outcome.stdout
    assert max(map(len, text.splitlines())) <= 80
    assert "…" not in text and "<bool>" not in text
    assert text.index(f"\n bksvd {command} ") < text.index("--help")
    listed = re.findall(r"^│[ *]+(--[\w-]+)", text, re.MULTILINE)
    assert set(f"{EVERYWHERE} {OPTIONS[command]}".split()) <= set(listed)


def test_estimate_noise_offers_only_the_methods_that_it_takes():
    words = bksvd("estimate-noise", "--help", status=0).stdout
    assert "variational" in words and not re.search(r"\bksvd", words)


def test_ctrl_c_while_the_program_loads_gives_no_traceback(tmp_path):
    interrupt = (
        "def hook(event, details):\n"
        "    if event == 'import' and details[0] == 'bksvd_cli.cli.main':\n"
        "        os.kill(os.getpid(), 2)\n"
    )
    assert bksvd("--version", env=hooked(tmp_path, interrupt), status=130).stdout == ""


@pytest.mark.parametrize("line", ["--version", "--help", "denoise --help"])
def test_a_full_standard_output_gets_one_line(line):
    with Path("/dev/full").open("wb") as full:
        outcome = bksvd(*line.split(), stdout=full, env={"PYTHONUNBUFFERED": ""}, status=1)
    assert outcome.stderr.startswith("error: standard output: ") and outcome.stderr.count("\n") == 1


@pytest.mark.parametrize("line", ["--version", "denoise a.png -o -", "estimate-noise a.png -q"])
def test_a_closed_standard_output_gets_one_line(folder, line):
    outcome = bksvd(*line.split(), cwd=folder, preexec_fn=lambda: os.close(1), status=1)
    [error] = outcome.errors
    assert "cannot be written" in error


@pytest.mark.parametrize(
    "options",
    [
        {"sigma": 1e300},
        {"sigma": 1e-300},
        {"sigma": 10**400},
        {"strength": "much"},
        {"iterations": np.float64("inf")},
        {"seed": 0.5},
        {"jobs": 1.5},
        {"jobs": 10**30},
    ],
)
def test_python_refuses_absurd_numbers_too(options):
    with pytest.raises(UsageError, match=f"{next(iter(options))} must be"):
        denoise(noisy(), **options)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("sigma", [0, *SIGMAS])
def test_the_most_extreme_sigmas_that_are_allowed_give_numbers(sigma):
    assert np.isfinite(denoise(noisy(), sigma=sigma, strength=100)).all()


def test_version():
    assert bksvd("--version", status=0).stdout == f"bksvd {__version__}\n"


@pytest.mark.parametrize(
    ("words", "expected"),
    [("bksvd est", ["estimate-noise"]), ("bksvd denoise --quality b", ["balanced", "best"])],
)
def test_shell_completion(words, expected):
    asking = {
        "_BKSVD_COMPLETE": "complete_bash",
        "COMP_WORDS": words,
        "COMP_CWORD": words.count(" "),
    }
    assert bksvd(env=asking, status=0).stdout.split() == expected


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("usage")
    for name in ("a.png", "b.png", "c.png", "scans/a.png", "scans/a.jpg"):
        save(folder / name, noisy())
    return folder


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("denoise a.png --quality superb", "'fast', 'balanced', 'best'"),
        ("denoise a.png --method greedy --quality best", "--quality does not apply"),
        ("denoise a.png clean.png", "no input clean.png. If it is the output, put -o"),
        ("inpaint a.png --noise-model m.json", "--noise-model needs --denoise"),
        ("inpaint a.png --mask b.png --no-refine", "--no-refine needs --denoise"),
        ("inpaint a.png b.png", "If b.png is the mask, put --mask"),
        ("denoise a.png --mask b.png", "). See --help."),
        ("train a.png -o atoms.png", "use --atlas"),
        ("estimate-noise a.png -o noise.png", "use --plot"),
        ("denoise a.png --sigma nan", "--sigma must be a number"),
        ("denoise a.png --sigma 1e300", "from 1e-30 to 1e+30, not 1e+300"),
        ("train a.png -o d.npz --sigma 1e-300", "from 1e-30 to 1e+30, not 1e-300"),
        ("denoise a.png -j 100000000000", "--jobs must be a number"),
        ("denoise a.png --sigma 5 --noise-model m.json", "--noise-model cannot go with"),
        ("denoise a.png -j 0", "--jobs must be a number, from 1 to"),
        ("denoise a.png --crop 1,2,3", "--crop must be X,Y,W,H"),
        ("denoise scans -o out --shard 2/2", "--shard must be I/N"),
        ("denoise a.png -o - --json", "--json cannot share standard output"),
        ("denoise --shard 0/2", "not on standard input"),
        ("denoise -o out/", "Standard input has no name"),
        ("denoise a.png b.png --stack -o all.tif", "--stack writes a file for each input"),
        ("denoise scans", "need -o with a folder"),
        ("denoise -o a.png b.png c.png", "a.png is a file"),
        ("denoise a.png scans/a.png -o out", "a.png and scans/a.png would both be written"),
        ("denoise a.png -o x.png --compare x.png", "--output and --compare both name"),
        ("denoise a.png -o x.png --format tif", "contradicts"),
        ("denoise a.png -o x.pdf", "names no format"),
        ("inpaint scans --mask a.png -o out", "would both be written to out/a.png"),
        ("inpaint a.png --fill black", "needs --mask"),
        ("denoise a.png --reference ''", "'--reference': it is empty"),
        ("denoise a.png --cluster ''", "'--cluster': it is empty"),
        ("denoise a.png --residual ''", "'--residual': it is empty"),
        ("train a.png -o ''", "it is empty"),
        ("train a.png -o scans", "is a folder"),
        ("estimate-noise a.png --method ksvd", "no estimate"),
    ],
)
def test_wrong_usage_gets_one_line_and_writes_nothing(folder, line, complaint):
    before = tree(folder)
    outcome = bksvd(*shlex.split(line), cwd=folder, env=IMPORTS, status=2)
    assert_light(outcome)
    [error] = outcome.errors
    assert complaint in error
    assert outcome.stdout == "" and tree(folder) == before and not (folder / "out").exists()


@pytest.mark.parametrize(
    ("line", "complaint"), [("denoise", "No input"), ("denoise a.png -o -", "is a terminal")]
)
def test_a_terminal_is_neither_read_nor_filled_with_bytes(folder, line, complaint):
    status, screen = on_terminal(*line.split(), cwd=folder)
    assert status == 2 and complaint in screen
