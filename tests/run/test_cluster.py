"""--cluster, against a real scheduler and real workers on loopback."""

import json
import platform
import socket
import subprocess
import sys
from contextlib import contextmanager

import pytest
import zarr
from numpy.testing import assert_array_equal

from bksvd_cli import __version__, denoise
from bksvd_cli.run.execute import cluster
from bksvd_cli.run.jobs.deferred import FileJob
from bksvd_cli.run.jobs.specs import RestoreSpec
from bksvd_cli.run.tasks import Role, Source, Target, Task
from bksvd_cli.settings import DenoiseSettings
from tests.commands import bksvd, environment, finish, hooked, noisy, save, start, tree, wait_for
from tests.run.test_stack import MOVIE, movie_in, stores_of
from tests.run.test_stores import QUICKLY, noisy_store

IMPATIENT = {cluster.CONNECT_VARIABLE: "1s"}
LOCAL = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
# The command restores no block. And as on NFS, a file that it once missed stays missing for it.
ONLOOKER = """
def hook(event, args):
    assert event != "open" or not called_by("_restore_block")
    if event == "open" and called_by("counts"):
        raise FileNotFoundError
"""


@contextmanager
def dask(*arguments, cwd):
    command = [sys.executable, "-m", "dask", *map(str, arguments), *LOCAL]
    with subprocess.Popen(
        command, cwd=cwd, env=environment(), stderr=subprocess.DEVNULL
    ) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def scheduling_in(folder, *arguments):
    contact = folder / "scheduler.json"
    options = "--port", 0, "--scheduler-file", contact
    with dask("scheduler", *options, *arguments, cwd=folder) as process:
        wait_for(lambda: contact.exists() and contact.read_text().endswith("}"), process)
        yield process, json.loads(contact.read_text())["address"]


@pytest.fixture
def scheduler(tmp_path):
    """Its process and address. It and the workers run in another folder than the command."""
    with scheduling_in(tmp_path) as started:
        yield started


def worker(address, folder, *arguments):
    options = "--nthreads", 1, "--no-nanny", "--local-directory", folder
    return dask("worker", address, *options, *arguments, cwd=folder)


def test_a_lost_workers_files_are_redone(scheduler, tmp_path):
    _, address = scheduler
    work = tmp_path / "work"
    for seed in range(6):
        save(work / "in" / f"{seed}.png", noisy(seed, (160, 160)))
    (work / "in" / "bad.png").write_text("not a picture")
    bksvd("denoise", "in", "-o", "here", cwd=work, status=1)

    with worker(address, tmp_path) as doomed:
        process = start("denoise", "in", "-o", "there", "--cluster", address, "--json", cwd=work)
        wait_for(lambda: list(work.glob("there/.bksvd-*.part")), process)
        doomed.kill()
    assert len(list(work.glob("there/*.png"))) < 6
    with worker(address, tmp_path):
        outcome = finish(process)

    assert outcome.status == 1 and len(outcome.errors) == 1
    done = sorted(report["output"] for report in outcome.reports if report["status"] == "done")
    assert done == [f"there/{seed}.png" for seed in range(6)]
    assert tree(work / "there") == tree(work / "here")  # So the lost worker's draft is gone too.


def test_another_version_and_a_lost_scheduler_get_one_line(scheduler, tmp_path):
    scheduling, address = scheduler
    save(tmp_path / "a.png", noisy())
    older = "import bksvd_cli; bksvd_cli.__version__ = '0.0.1'"
    with worker(address, tmp_path, "--preload", older):
        outcome = bksvd("denoise", "a.png", "--cluster", address, "-q", cwd=tmp_path, status=1)
    [line] = outcome.stderr.splitlines()
    assert "has bksvd 0.0.1" in line

    process = start("denoise", "a.png", "--cluster", address, cwd=tmp_path, env=IMPATIENT)
    assert process.stderr.readline().startswith(b"Waiting for a worker")
    scheduling.terminate()
    outcome = finish(process)
    assert outcome.status == 1 and outcome.stderr.count("\n") == 1
    assert "the scheduler was lost" in outcome.stderr


def claiming(package, folder):
    """The arguments that make a scheduler or a worker report another version of `package`."""
    (script := folder / "claiming.py").write_text(
        "from distributed import versions\n"
        "def claim(names, real=versions.get_package_info):\n"
        f"    return real(names) | {{'{package}': '3.0.1'}}\n"
        "versions.get_package_info = claim\n"
    )
    return "--preload", script


def test_another_python_or_dask_is_named(scheduler, tmp_path):
    def refusal(address):
        outcome = bksvd("denoise", "a.png", "--cluster", address, "-q", cwd=tmp_path, status=1)
        [line] = outcome.stderr.splitlines()
        return line

    save(tmp_path / "a.png", noisy())
    _, address = scheduler
    with worker(address, tmp_path, *claiming("python", tmp_path)):
        for _ in range(2):  # Dask warns only of a worker that was there first.
            assert "has Python 3.0, but" in refusal(address)
    (other := tmp_path / "other").mkdir()
    with scheduling_in(other, *claiming("distributed", other)) as (_, address):
        assert "the scheduler has Dask 3.0.1, but" in refusal(address)


def test_a_task_that_is_computed_again_leaves_its_file_in_place_alone(tmp_path):
    """As Dask does when a worker dies before its report has been fetched."""
    path = save(tmp_path / "a.png", noisy())
    task = Task(Source(path, path), {Role.INPUT: path}, {Role.OUTPUT: Target(path)})
    spec = RestoreSpec(
        stack=False,
        axes=None,
        settings=DenoiseSettings(),
        fill=None,
        depth=None,
        crop=None,
        max_pixels=9999,
        overwrite=True,
    )
    first, once = cluster.work(__version__, FileJob(spec), 1, task), path.read_bytes()
    second = cluster.work(__version__, FileJob(spec), 1, task)
    assert (first.status, second.status) == ("done", "skipped") and path.read_bytes() == once


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="the setting is glibc's")
def test_a_worker_keeps_its_freed_memory_though_the_nanny_says_otherwise():
    script = """
import resource
from bksvd_cli import __version__
from bksvd_cli.run.execute.cluster import work_on_part
def churn(_):
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    for _ in range(100):
        bytearray(2**20)
    print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)
churn(None)
work_on_part(__version__, 1, churn, None)
"""
    nanny = environment(MALLOC_TRIM_THRESHOLD_=65536)
    printed = subprocess.check_output([sys.executable, "-c", script], env=nanny)
    faults_before, faults_after = map(int, printed.split())
    assert faults_after < faults_before / 10


def test_a_worker_that_joins_late_checks_its_own_version(tmp_path):
    task = Task(Source(tmp_path / "a.png", tmp_path))
    assert "the command has 9.9" in cluster.work("9.9", None, 1, task).error


def test_an_unreachable_scheduler_is_named_and_only_dasks_log_is_silenced(tmp_path):
    save(tmp_path / "a.png", noisy())
    others_log = (
        "import atexit, logging\n"
        "atexit.register(lambda: print(logging.getLogger('other').isEnabledFor(logging.ERROR)))\n"
        "def hook(*_): pass"
    )
    variables = IMPATIENT | hooked(tmp_path, others_log)
    with socket.socket() as reserved:  # Ours, and not listening.
        reserved.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{reserved.getsockname()[1]}"
        outcome = bksvd("denoise", "a.png", "--cluster", address, cwd=tmp_path, env=variables)
    assert outcome.status == 1 and outcome.stderr.count("\n") == 1 and outcome.stdout == "True\n"
    assert outcome.stderr.startswith(f"error: {address}: no Dask scheduler")


def test_the_blocks_of_a_store_are_spread_and_give_the_same_store(scheduler, tmp_path):
    _, address = scheduler
    noisy_store(tmp_path / "in.zarr")
    bksvd("denoise", "in.zarr", "-o", "here.zarr", *QUICKLY, cwd=tmp_path, status=0)
    with worker(address, tmp_path), worker(address, tmp_path):
        words = "denoise", "in.zarr", "-o", "there.zarr", *QUICKLY, "--cluster", address
        bksvd(*words, cwd=tmp_path, env=hooked(tmp_path, ONLOOKER), status=0)
    assert tree(tmp_path / "there.zarr") == tree(tmp_path / "here.zarr")


def test_a_worker_restores_a_stack_anew_once_a_store_has_been_edited(scheduler, tmp_path):
    _, address = scheduler
    movie = MOVIE.copy()
    stores_of(movie, tmp_path / "in")
    words = "denoise", "in", "-o", "out", "--stack", "--cluster", address
    with worker(address, tmp_path):
        for _ in range(2):
            bksvd(*words, cwd=tmp_path, status=0)
            assert_array_equal(movie_in(tmp_path / "out"), denoise(movie, axes="TYX"))
            movie[1, :8] += 30
            zarr.open(tmp_path / "in/t1.zarr")["0"][0, 0, :8] = movie[1, :8]
