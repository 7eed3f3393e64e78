"""A mask or another companion that comes through a pipe, which can be read only once."""

import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from bksvd_cli.errors import blaming
from bksvd_cli.run.output.atomic import AtomicFile
from bksvd_cli.run.tasks import Role, Task

PRIVATE = 0o600


def piped_companions(tasks: Sequence[Task]) -> list[Path]:
    companions = (path for t in tasks for role, path in t.reads.items() if role is not Role.INPUT)
    pipes = []
    for path in dict.fromkeys(companions):
        with suppress(OSError):  # Reading it will name the cause.
            if path.is_fifo():
                pipes.append(path)
    return pipes


@contextmanager
def with_pipes_copied(tasks: Sequence[Task]) -> Iterator[list[Task]]:
    """`tasks`, each reading a temporary copy in the place of a piped companion."""
    copies = {}
    with ExitStack() as files:
        for pipe in piped_companions(tasks):
            with blaming(pipe, "copied to the temporary folder"), pipe.open("rb") as stream:
                # Never published, so it is removed at the end, or at a signal.
                copy = files.enter_context(AtomicFile(Path(tempfile.gettempdir(), "pipe")))
                copy.path.chmod(PRIVATE)
                shutil.copyfileobj(stream, copy.stream)
                copy.stream.flush()
            copies[pipe] = copy.path
        pipes = {copy: pipe for pipe, copy in copies.items()}
        yield [
            replace(task, reads={r: copies.get(p, p) for r, p in task.reads.items()}, pipes=pipes)
            for task in tasks
        ]
