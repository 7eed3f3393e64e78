"""A file restored in place is the only copy, and is never restored a second time."""

import shutil
import signal

import numpy as np
import pytest

from tests.commands import (
    bksvd,
    finish,
    hooked,
    load,
    noisy,
    rms,
    save,
    scene,
    start,
    tree,
    wait_for,
)

IN_PLACE = ("in", "-o", "in", "--overwrite", "--quality", "fast", "--json")
DENOISE = ("denoise", *IN_PLACE, "--sigma", 12)
AT_THE_RENAME = """
def hook(event, details):
    if event == 'os.rename' and str(details[1]).endswith('a.png'):
        os.kill(os.getpid(), 9)
"""
# The run has found the original, and waits before it opens the file or begins to write.
PAUSED = """
def hook(event, details):
    if event == 'open' and {condition}:
        os.mkdir('paused')
        while not os.path.exists('go'):
            time.sleep(0.01)
"""
PAUSES = {
    "reading": "str(details[0]) == 'in/a.png' and called_by('open_image')",
    "writing": "str(details[0]).endswith('.part') and not os.path.exists('paused')",
}
# As on Windows, a file that this process holds open can be neither renamed, replaced nor deleted.
WINDOWS = """
def hook(event, details):
    if event in ('os.rename', 'os.remove'):
        held = {os.path.realpath(f'/proc/self/fd/{fd}') for fd in os.listdir('/proc/self/fd')}
        for path in details[: 2 if event == 'os.rename' else 1]:
            if os.path.realpath(path) in held and 'numba' not in str(path):
                raise PermissionError(13, 'in use', path)
"""


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    folder = tmp_path_factory.mktemp("in_place")
    save(folder / "in/a.png", noisy())
    bksvd(*DENOISE, "--residual", "removed", cwd=folder, status=0)
    assert rms(load(folder / "in/a.png"), scene()) < 6
    return folder


@pytest.fixture
def folder(template, tmp_path):
    return shutil.copytree(template, tmp_path / "copy", copy_function=shutil.copy)


def untouched(folder, *arguments, **options):
    before = tree(folder)
    outcome = bksvd(*arguments, cwd=folder, status=0, **options)
    [report] = outcome.reports
    assert report["status"] == "skipped" and tree(folder) == before
    assert all(warning in outcome.stderr for warning in report["warnings"])
    return " ".join(report["warnings"])


def test_a_rerun_leaves_it_alone_and_says_what_it_cannot_do(folder):
    assert untouched(folder, *DENOISE, "--residual", "removed") == ""
    assert "compared/a.png cannot be made" in untouched(folder, *DENOISE, "--compare", "compared")
    assert "already restored" in untouched(folder, *DENOISE, "--strength", 2)
    (folder / "removed/a.tif").unlink()
    assert "removed/a.tif cannot be made" in untouched(folder, *DENOISE, "--residual", "removed")


def test_the_stamp_protects_a_file_that_was_renamed_or_edited(folder):
    path = folder / "in/a.png"
    path.write_bytes(path.read_bytes() + b"\n")
    untouched(folder, *DENOISE)
    with path.rename(folder / "b.png").open("rb") as redirected:
        process = start(
            "denoise", "-o", "b.png", "--overwrite", "--json", cwd=folder, stdin=redirected
        )
        assert finish(process, None).reports[0]["status"] == "skipped"


def test_it_is_kept_like_an_original(folder):
    before = tree(folder)
    save(folder / "b.png", noisy(1))
    [error] = bksvd("denoise", "-o", "in/a.png", "b.png", cwd=folder, status=1).errors
    assert "only copy" in error and before.items() < tree(folder).items()


def test_each_step_is_done_once(folder):
    for column in (10, 45):
        save(folder / f"{column}.png", np.broadcast_to(np.arange(56) == column, (48, 56)) * 255)
        inpaint = "inpaint", *IN_PLACE, "--mask", f"{column}.png"
        assert bksvd(*inpaint, cwd=folder).reports[0]["status"] == "done"
    untouched(folder, *DENOISE)
    untouched(folder, "inpaint", *IN_PLACE, "--mask", "10.png")
    save(folder / "new.png", np.eye(48, 56) * 255)
    outcome = bksvd("inpaint", *IN_PLACE, "--mask", "new.png", "--denoise", cwd=folder, status=1)
    assert "already done" in outcome.stderr


def test_a_death_between_record_and_rename_leaves_the_work_to_do(folder, template, tmp_path):
    original = save(folder / "in/a.png", noisy()).read_bytes()
    bksvd(*DENOISE, cwd=folder, env=hooked(tmp_path, AT_THE_RENAME), status=-signal.SIGKILL)
    assert (folder / "in/a.png").read_bytes() == original
    bksvd(*DENOISE, cwd=folder, status=0)
    assert tree(folder) == tree(template)


def paused(folder, pause):
    save(folder / "in/a.png", noisy())
    hook = hooked(folder.parent, PAUSED.format(condition=PAUSES[pause]))
    process = start(*DENOISE, cwd=folder, env=hook)
    wait_for((folder / "paused").exists, process)
    return process


@pytest.mark.parametrize("pause", PAUSES)
def test_a_run_that_is_overtaken_gives_way(folder, template, pause):
    slow = paused(folder, pause)
    bksvd(*DENOISE, cwd=folder, status=0)
    (folder / "go").mkdir()
    assert finish(slow).reports[0]["status"] == "skipped" and tree(folder) == tree(template)


def test_an_edit_during_the_work_is_kept(folder):
    slow = paused(folder, "writing")
    edited = save(folder / "b.png", noisy(1)).replace(folder / "in/a.png").read_bytes()
    (folder / "go").mkdir()
    assert "changed while" in finish(slow).stderr and (folder / "in/a.png").read_bytes() == edited


def test_no_file_is_replaced_or_deleted_while_it_is_open(folder, template, tmp_path):
    save(folder / "in/a.png", noisy())
    windows = hooked(tmp_path, WINDOWS)
    bksvd(*DENOISE, cwd=folder, env=windows, status=0)
    assert tree(folder) == tree(template)

    save(folder / "big.png", noisy(shape=(256, 256)))
    process = start("denoise", "big.png", "--method", "variational", cwd=folder, env=windows)
    wait_for(lambda: list(folder.glob("*.part")), process)
    process.send_signal(signal.SIGINT)
    assert finish(process).status == 130 and not list(folder.glob("*.part"))
