"""The commands of the README and of the page for each kind of user, run as they stand."""

import shlex

import pytest

from tests.commands import ROOT, bksvd

PAGES = [
    "README.md",
    *(f"docs/{n}.md" for n in ("photographs", "microscopy", "astronomy", "scans")),
]


@pytest.mark.parametrize("page", PAGES)
def test_the_commands_on_the_samples_write_their_outputs(page, tmp_path):
    (tmp_path / "sample_images").symlink_to(ROOT / "sample_images")
    lines = [line.strip() for line in (ROOT / page).read_text().splitlines()]
    commands = [shlex.split(line) for line in lines if line.startswith("bksvd ")]
    assert commands
    for _, *arguments in commands:
        bksvd(*arguments, cwd=tmp_path, status=0)
        if "-o" in arguments:
            assert (tmp_path / arguments[arguments.index("-o") + 1]).exists()
