"""Folders: what is found, how failures are kept apart, resuming, and shards."""

import json
import os
import shutil
import signal
from functools import partial

import pytest

from bksvd_cli.run.output.records import record_path
from tests.commands import bksvd, finish, noisy, save, start, tree, wait_for

ODD_NAMES = ("-dash.png", "a [b]*?.png", "naïve 雪.png", "two\nlines.png", os.fsdecode(b"\xff.png"))
LONGEST_NAME = "x" * 251 + ".png"
FAST = ("--quality", "fast", "--json")


def statuses(outcome):
    return {report["input"].removeprefix("in/"): report["status"] for report in outcome.reports}


def drafts(folder):
    return list(folder.rglob(".bksvd-*.part"))


def test_a_tree_is_mirrored_whatever_it_holds(tmp_path):
    good = [*ODD_NAMES, LONGEST_NAME, "sub/deep/c.tif"]
    for seed, name in enumerate([*good, ".hidden.png", ".cache/d.png"]):
        save(tmp_path / "in" / name, noisy(seed))
    save(tmp_path / "in" / "no-extension", noisy(), format="PNG")
    for name in ("notes.txt", "a.xmp", "b.xmp", "._a.png"):
        (tmp_path / "in" / name).write_text("not a picture")
    (tmp_path / "in" / "cut.png").write_bytes((tmp_path / "in" / good[0]).read_bytes()[:900])
    arguments = "denoise", "in", "-r", "-o", "in/clean", *FAST
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": 0, "PYTHONCOERCECLOCALE": 0}

    first = bksvd(*arguments, cwd=tmp_path, env=ascii_only, status=1)
    assert sorted(tree(tmp_path / "in" / "clean")) == sorted([*good, "no-extension"])
    [error] = first.errors
    assert error.startswith("error: in/cut.png: ")
    assert first.stderr.splitlines()[-1].startswith("9 files: 8 done, 0 skipped, 1 failed")

    assert first.stderr.splitlines()[:3] == [
        "Passed over in/.hidden.png, which is hidden.",
        "Passed over 3 file(s) not known as images: in/a.xmp and 1 more like it, in/notes.txt",
        "Passed over 1 hidden or linked folder(s): in/.cache",
    ]

    second = bksvd(*arguments, cwd=tmp_path, status=1)  # Its own outputs are no inputs.
    assert statuses(second) == dict.fromkeys([*good, "no-extension"], "skipped") | {
        "cut.png": "failed"
    }

    alone = bksvd("denoise", *FAST, "-o", "../alone", "--", *ODD_NAMES, cwd=tmp_path / "in")
    assert alone.status == 0
    assert tree(tmp_path / "alone").items() < tree(tmp_path / "in" / "clean").items()


@pytest.fixture(scope="module")
def finished_once(tmp_path_factory):
    folder = tmp_path_factory.mktemp("batch")
    for seed, name in enumerate("abcdef"):
        save(folder / "in" / f"{name}.png", noisy(seed))
    save(folder / "in" / "sub" / "left-alone.png", noisy())
    return folder, bksvd("denoise", "in", "-o", "out", *FAST, cwd=folder, status=0)


@pytest.fixture
def finished(finished_once, tmp_path):
    """A copy, as `cp -r` makes it: the times and places are new, and the content is not."""
    return shutil.copytree(finished_once[0], tmp_path / "copy", copy_function=shutil.copy)


def test_skipping_reports_as_before_and_loads_no_numerical_code(finished, finished_once):
    imports = {"PYTHONPROFILEIMPORTTIME": 1}
    outcome = bksvd("denoise", "in", "-o", "out", *FAST, cwd=finished, env=imports, status=0)
    assert statuses(outcome) == {f"{name}.png": "skipped" for name in "abcdef"}
    assert [r["sigma"] for r in outcome.reports] == [r["sigma"] for r in finished_once[1].reports]
    assert "1 subfolder(s), which --recursive would search: in/sub" in outcome.stderr
    assert " typer" in outcome.stderr and "numpy" not in outcome.stderr


def test_a_rerun_redoes_what_changed_and_protects_what_was_edited(finished):
    out = finished / "out"
    save(finished / "in" / "a.png", noisy(9))
    (out / "b.png").unlink()
    edited = (out / "c.png").read_bytes() + b"retouched, with the stamp still there"
    (out / "c.png").write_bytes(edited)
    record_path(out / "d.png").write_text("{")
    record_path(out / "e.png").write_text(json.dumps({"version": 99}))
    outcome = bksvd("denoise", "in", "-o", "out", *FAST, cwd=finished, status=1)
    assert [statuses(outcome)[f"{name}.png"] for name in "abcdef"] == [
        *("done", "done", "failed", "done", "failed", "skipped")
    ]
    assert "was edited" in outcome.errors[0] and "newer bksvd" in outcome.errors[1]
    assert (out / "c.png").read_bytes() == edited

    outcome = bksvd("denoise", "in", "-o", "out", *FAST, "--seed", 1, "--overwrite", cwd=finished)
    assert set(statuses(outcome).values()) == {"done"}


def test_outputs_among_the_inputs_are_not_taken_for_inputs(finished):
    arguments = "denoise", "in/sub", "-o", "in/sub", "--format", "tif", *FAST
    assert statuses(bksvd(*arguments, cwd=finished)) == {"sub/left-alone.png": "done"}
    assert statuses(bksvd(*arguments, cwd=finished)) == {"sub/left-alone.png": "skipped"}


def test_shards_at_once_give_the_bytes_of_one_run(finished):
    shards = [
        start("denoise", "in", "-o", "parts", "--shard", f"{i}/3", "-j", i + 1, *FAST, cwd=finished)
        for i in range(3)
    ]
    done = [list(statuses(finish(shard))) for shard in shards]
    assert done == [["a.png", "d.png"], ["b.png", "e.png"], ["c.png", "f.png"]]
    assert tree(finished / "parts") == tree(finished / "out")


def test_signals_leave_no_partial_file_and_a_rerun_finishes(tmp_path):
    for seed in range(8):
        save(tmp_path / "in" / f"{seed}.png", noisy(seed, (192, 192)))
    out, arguments = tmp_path / "out", ("denoise", "in", "-o", "out", "-j", 1, "--json")

    def stopped_by(number):
        before = len(list(out.glob("[0-9].png")))
        without_nohup = partial(signal.signal, signal.SIGHUP, signal.SIG_DFL)
        process = start(*arguments, cwd=tmp_path, preexec_fn=without_nohup)
        wait_for(lambda: len(list(out.glob("[0-9].png"))) > before and drafts(out), process)
        process.send_signal(number)
        return finish(process).status

    assert stopped_by(signal.SIGTERM) == 143 and not drafts(out)
    assert stopped_by(signal.SIGHUP) == 129 and not drafts(out)
    assert stopped_by(signal.SIGKILL) == -signal.SIGKILL and drafts(out)
    survivors = {name: data for name, data in tree(out).items() if name.endswith(".png")}

    outcome = bksvd(*arguments, cwd=tmp_path, status=0)
    assert {name for name, status in statuses(outcome).items() if status == "skipped"} == set(
        survivors
    )
    assert len(tree(out)) == 8 and not drafts(out)
    assert all(data.endswith(b"IEND\xaeB`\x82") for data in survivors.values())
