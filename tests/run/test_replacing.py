"""Without --overwrite, a file is replaced only if it is provably an unedited output."""

import shutil
import stat
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest

from bksvd_cli.errors import FileError
from bksvd_cli.reports import Result
from bksvd_cli.run.output import delivery
from bksvd_cli.run.tasks import Role, Source, Target, Task
from tests.commands import bksvd, noisy, save, scene, tree

FAST = ("--quality", "fast", "--json")
OTHERWISE = (*FAST, "--strength", 0.5)


def edit(path):
    """As editors do, this keeps the stamp."""
    path.write_bytes(path.read_bytes() + b"\n")


def refused(*arguments, cwd):
    before = tree(cwd)
    outcome = bksvd(*arguments, cwd=cwd, status=1)
    assert tree(cwd) == before
    [error] = outcome.errors
    assert "--overwrite" in error
    return error


@pytest.mark.parametrize(
    ("line", "output"),
    [
        ("denoise a.png --quality fast", "a.denoised.png"),
        ("denoise a.png --quality fast -o out/ --residual r.tif", "r.tif"),
        ("estimate-noise a.png -o n.json", "n.json"),
        ("train a.png -o d.npz --atoms 8 --iterations 1", "d.npz"),
    ],
)
def test_an_output_is_replaced_until_it_is_edited(tmp_path, line, output):
    save(tmp_path / "a.png", noisy())
    bksvd(*line.split(), cwd=tmp_path, status=0)
    first = (tmp_path / output).read_bytes()
    save(tmp_path / "a.png", noisy(1))
    bksvd(*line.split(), cwd=tmp_path, status=0)
    assert (tmp_path / output).read_bytes() != first
    edit(tmp_path / output)
    assert f"{output}: was edited" in refused(*line.split(), cwd=tmp_path)


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    folder = tmp_path_factory.mktemp("replacing")
    save(folder / "one/sub/a.png", noisy())
    save(folder / "two/sub/a.png", noisy(1))
    bksvd("denoise", "one", "-r", "-o", "out", *FAST, cwd=folder, status=0)
    return folder


@pytest.fixture
def folder(template, tmp_path):
    return shutil.copytree(template, tmp_path / "copy", copy_function=shutil.copy)


def test_a_subfolder_takes_its_records_along(folder):
    (folder / "out/sub").rename(folder / "moved")
    arguments = "denoise", "one/sub", "-o", "moved", *OTHERWISE
    bksvd(*arguments, cwd=folder, status=0)
    edit(folder / "moved/a.png")
    assert "was edited" in refused(*arguments, cwd=folder)


def test_another_input_replaces_a_result_only_if_the_user_names_it(folder):
    error = refused("denoise", "two", "-r", "-o", "out", *FAST, cwd=folder)
    assert "one/sub/a.png, not from two/sub/a.png" in error
    bksvd("denoise", "two/sub/a.png", "-o", "out/sub/a.png", *FAST, cwd=folder, status=0)


def test_an_input_stays_the_same_when_it_is_changed_or_moved(folder):
    def status(source, output):
        return bksvd("denoise", source, "-r", "-o", output, *FAST, cwd=folder).reports[0]["status"]

    save(folder / "one/sub/a.png", noisy(2))  # Changed, in a copy of both folders.
    assert status("one", "out") == "done"
    (folder / "one").rename(folder / "moved")
    assert status("moved", "out") == "skipped"
    save(folder / "moved/sub/a.png", noisy(3))
    (folder / "out").rename(folder / "two/deeper")
    assert status("moved", "two/deeper") == "done"


def test_a_file_without_a_record_is_replaced_only_if_nothing_is_lost(folder):
    ours = (folder / "out/sub/a.png").read_bytes()
    existing = {"empty": b"", "inherited": ours + b"\n", "original": None, "same": ours}
    for name, content in existing.items():
        save(folder / f"in/{name}.png", noisy())
        path = save(folder / f"new/{name}.png", scene())
        path.write_bytes(path.read_bytes() if content is None else content)
    (folder / "new/empty.png").chmod(0o600)
    (folder / "new/input.png").write_bytes(save(folder / "a.png", noisy()).read_bytes())
    before, arguments = tree(folder / "new"), ("denoise", "in", "new/input.png", "-o", "new", *FAST)

    errors = [report.get("error", "") for report in bksvd(*arguments, cwd=folder).reports]
    assert errors[0] == errors[3] == "" and "is an input" in errors[4]
    assert "no record" in errors[1] and "no record" in errors[2]
    assert tree(folder / "new") == before | {"empty.png": ours}
    assert stat.S_IMODE((folder / "new/empty.png").stat().st_mode) == 0o600

    bksvd(*arguments, "--overwrite", cwd=folder, status=0)
    assert set(tree(folder / "new").values()) == {ours}


@pytest.mark.parametrize("residual", ["here/z.tif", "link.tif"])
def test_two_outputs_cannot_be_one_file_through_a_link(folder, residual):
    (folder / "here").symlink_to(".")
    (folder / "link.tif").symlink_to("z.tif")
    arguments = "denoise", "one/sub/a.png", "-o", "z.tif", "--residual", residual
    assert "both name" in bksvd(*arguments, cwd=folder, status=2).stderr


def deliver(source, output):
    target = Target(output, mirrored=True, derived=True)
    task, result = (
        Task(Source(source, source), {Role.INPUT: source}, {Role.OUTPUT: target}),
        Result(),
    )
    with delivery.Delivery(task, "recipe", lambda *_: False, overwrite=False) as outputs:
        outputs.prepare()
        outputs.write(Role.OUTPUT, lambda stream: stream.write(source.read_bytes()))
        outputs.publish(result)
    return result


def test_of_two_inputs_that_race_for_one_name_the_second_is_refused(folder, monkeypatch):
    """As under `xargs -P`. Unless a lock keeps one out, both have found the name free."""
    both, save_record = Barrier(2), delivery.save_record

    def save_together(*arguments):
        with ThreadPoolExecutor() as waiting:
            waiting.submit(both.wait, 0.3)
        save_record(*arguments)

    monkeypatch.setattr(delivery, "save_record", save_together)
    sources = [folder / name / "sub/a.png" for name in ("one", "two")]
    with ThreadPoolExecutor(2) as executor:
        runs = {source: executor.submit(deliver, source, folder / "a") for source in sources}
    [winner] = [source for source, run in runs.items() if not run.exception()]
    assert (folder / "a").read_bytes() == winner.read_bytes()
    assert any(isinstance(run.exception(), FileError) for run in runs.values())


def test_a_folder_that_users_share_takes_the_outputs_of_each(folder, monkeypatch):
    def forbidden(*_):
        raise PermissionError

    folder.chmod(0o1777)
    monkeypatch.setattr(delivery, "save_record", forbidden)
    [warning] = deliver(folder / "one/sub/a.png", folder / "a").warnings
    assert "No record can be kept" in warning and (folder / "a").exists()
    assert stat.S_IMODE((folder / ".bksvd").stat().st_mode) == 0o1777
