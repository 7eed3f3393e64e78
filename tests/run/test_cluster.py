"""--cluster, against a real scheduler and real workers on loopback."""

import json
import socket
import subprocess
import sys
from contextlib import contextmanager

import pytest

from bksvd_cli.run.execute import cluster
from bksvd_cli.run.tasks import Source, Task
from tests.commands import bksvd, environment, finish, noisy, save, start, tree, wait_for

IMPATIENT = {cluster.CONNECT_VARIABLE: "1s"}
LOCAL = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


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


@pytest.fixture
def scheduler(tmp_path):
    """Its process and address. It and the workers run in another folder than the command."""
    contact = tmp_path / "scheduler.json"
    with dask("scheduler", "--port", 0, "--scheduler-file", contact, cwd=tmp_path) as process:
        wait_for(lambda: contact.exists() and contact.read_text().endswith("}"), process)
        yield process, json.loads(contact.read_text())["address"]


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


def test_a_worker_that_joins_late_checks_its_own_version(tmp_path):
    task = Task(Source(tmp_path / "a.png", tmp_path))
    assert "the command has 9.9" in cluster.work("9.9", None, 1, task).error


def test_an_unreachable_scheduler_is_named(tmp_path):
    save(tmp_path / "a.png", noisy())
    with socket.socket() as reserved:  # Ours, and not listening.
        reserved.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{reserved.getsockname()[1]}"
        outcome = bksvd("denoise", "a.png", "--cluster", address, cwd=tmp_path, env=IMPATIENT)
    assert outcome.status == 1 and outcome.stderr.count("\n") == 1
    assert outcome.stderr.startswith(f"error: {address}: no Dask scheduler")
