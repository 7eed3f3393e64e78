"""The parts of a run whose failures a whole process cannot provoke at will."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from bksvd_cli import parallel
from bksvd_cli.errors import FileError
from bksvd_cli.reports import Result, Status, no_progress
from bksvd_cli.run.execute.attempts import attempt
from bksvd_cli.run.execute.cpus import LARGE_PIXELS, Cpus, SharedCpuGrant
from bksvd_cli.run.output import atomic, fingerprints
from bksvd_cli.run.output.delivery import Delivery
from bksvd_cli.run.output.resuming import finished_earlier
from bksvd_cli.run.tasks import Role, Source, Target, Task


@pytest.fixture
def task(tmp_path):
    (source := tmp_path / "in").write_text("one")
    output = Target(tmp_path / "out" / "a", mirrored=True)
    return Task(Source(source, source), {Role.INPUT: source}, {Role.OUTPUT: output})


def deliver(task, recipe, meanwhile=lambda: None):
    with Delivery(task, recipe, lambda *_: False, overwrite=False) as delivery:
        delivery.prepare()
        delivery.write(Role.OUTPUT, lambda stream: stream.write(recipe.encode()))
        meanwhile()
        delivery.publish(Result(1.0))


def test_an_edit_is_noticed_though_size_and_time_are_put_back(task):
    deliver(task, "first")
    assert finished_earlier(task, "first").result == Result(1.0)
    source = task.source.path
    before = source.stat()
    while source.stat().st_ctime_ns == before.st_ctime_ns:  # Until the file system's clock ticks.
        source.write_text("two")
        os.utime(source, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert finished_earlier(task, "first") is None


def test_a_file_that_many_tasks_read_is_digested_once_for_each_state(task, monkeypatch):
    digested = []
    monkeypatch.setattr(fingerprints, "content_digest", digested.append)
    for _ in range(3):
        fingerprints.fingerprints_of(task.reads)
    task.source.path.write_text("longer")
    fingerprints.fingerprints_of(task.reads)
    assert digested == [task.source.path] * 2


def test_a_death_between_record_and_rename_does_not_look_like_an_edit(task, monkeypatch):
    output, publish = task.writes[Role.OUTPUT].path, atomic.AtomicFile.publish
    deliver(task, "first")
    with monkeypatch.context() as patch:
        patch.setattr(atomic.AtomicFile, "publish", lambda d: d.target == output or publish(d))
        deliver(task, "second")
    assert output.read_text() == "first" and finished_earlier(task, "second") is None
    deliver(task, "second")
    assert output.read_text() == "second"


def test_a_file_that_appears_during_the_work_is_kept(task):
    output = task.writes[Role.OUTPUT].path
    with pytest.raises(FileError, match="no record"):
        deliver(task, "ours", meanwhile=lambda: output.write_text("theirs"))
    assert output.read_text() == "theirs" and not list(output.parent.glob("*.part"))


def test_only_abandoned_drafts_of_our_own_outputs_are_cleared(tmp_path):
    with (
        atomic.AtomicFile(tmp_path / "a") as dead,
        atomic.AtomicFile(tmp_path / "b") as other_shard,
    ):
        pass
    dead.path.touch()
    other_shard.path.touch()
    with atomic.AtomicFile(tmp_path / "a") as live:
        atomic.clear_leftovers([tmp_path / "a"])
        assert set(tmp_path.iterdir()) == {live.path, other_shard.path}


def test_a_link_is_written_through(tmp_path):
    (tmp_path / "link").symlink_to("real")
    with atomic.AtomicFile(tmp_path / "link") as file:
        file.stream.write(b"new")
        file.publish()
    assert (tmp_path / "link").is_symlink() and (tmp_path / "real").read_bytes() == b"new"


def test_a_bug_fails_its_file_alone(task):
    class Broken:
        def run(self, *_):
            raise IndexError("oops")

    report = attempt(Broken(), task, None, no_progress)
    assert report.status is Status.FAILED and "IndexError: oops" in report.error


def test_small_images_run_side_by_side_and_a_large_one_alone():
    cpus, all_small, running, company = Cpus(3, files=9), threading.Barrier(3), [], []

    def job(pixels):
        grant = SharedCpuGrant(cpus)
        with grant.admitted(pixels), grant.computing():
            running.append(pixels)
            if pixels < LARGE_PIXELS:
                all_small.wait(timeout=60)  # Breaks unless three are inside at once.
            else:
                threading.Event().wait(0.02)
                company.append(len(running))
            running.remove(pixels)

    with ThreadPoolExecutor(4) as executor:
        list(executor.map(job, [100] * 3))
        list(executor.map(job, [LARGE_PIXELS] * 4))
    assert company == [1] * 4


def test_writing_takes_the_cpus_that_no_other_image_has():
    cpus = Cpus(3, files=2)
    writing, next_one = SharedCpuGrant(cpus), SharedCpuGrant(cpus)
    with writing.assisting():
        assert parallel.thread_count() == 3
    with next_one.computing(), writing.assisting():
        assert parallel.thread_count() == 1
