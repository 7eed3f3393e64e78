"""Runs the command as a real process, from this checkout, and makes small pictures for it."""

import json
import os
import pty
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

ROOT = Path(__file__).parent.parent
COMMAND = [sys.executable, "-m", "bksvd_cli"]
PATIENCE = 300  # Seconds. Only a hang takes so long.


@dataclass(frozen=True)
class Outcome:
    status: int
    data: bytes  # Standard output as it came.
    stderr: str

    @property
    def stdout(self):
        return os.fsdecode(self.data)

    @property
    def reports(self):
        return [json.loads(line) for line in self.data.splitlines()]

    @property
    def errors(self):
        return [line for line in self.stderr.splitlines() if line.startswith("error: ")]


def environment(**changes):
    """The variables under which a child imports this checkout."""
    return {**os.environ, "PYTHONPATH": str(ROOT), **{k: str(v) for k, v in changes.items()}}


def hooked(folder, source):
    """The variables under which a child audits itself with the `hook` that `source` defines."""
    (folder / "sitecustomize.py").write_text(
        "import os, sys, time, traceback\n"
        "def called_by(name):\n"
        "    return any(frame.f_code.co_name == name for frame, _ in traceback.walk_stack(None))\n"
        f"{source}\nsys.addaudithook(hook)\n"
    )
    return {"PYTHONPATH": os.pathsep.join(map(str, (folder, ROOT)))}


def start(*arguments, cwd=None, env=None, **options):
    """A running command whose streams are pipes, unless `options` says otherwise."""
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [*COMMAND, *map(str, arguments)]
    return subprocess.Popen(command, cwd=cwd, env=environment(**env or {}), **streams | options)


def finish(process, stdin=b""):
    try:
        stdout, stderr = process.communicate(stdin, timeout=PATIENCE)
    finally:
        process.kill()
    return Outcome(process.returncode, stdout or b"", os.fsdecode(stderr or b""))


def bksvd(*arguments, stdin=b"", status=None, **options):
    """Run the command to its end. With `status`, assert that it ends so."""
    outcome = finish(start(*arguments, **options), stdin)
    assert "Traceback" not in outcome.stderr, outcome.stderr
    assert status in (None, outcome.status), outcome.stderr
    return outcome


def on_terminal(*arguments, cwd, columns=100):
    """Run the command with all three streams on a terminal. Return its status and the screen."""
    screen, terminal = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    process = start(*arguments, cwd=cwd, env={"TERM": "xterm", "COLUMNS": columns}, **streams)
    os.close(terminal)
    shown = b""
    with (
        os.fdopen(screen, "rb", buffering=0) as reader,
        suppress(OSError),
    ):  # Linux ends it with EIO.
        while chunk := reader.read(4096):
            shown += chunk
    return process.wait(PATIENCE), shown.decode()


def wait_for(condition, process):
    """Return once `condition()` holds; `process` must still be running then."""
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert process.poll() is None and time.monotonic() < deadline, finish(process).stderr
        time.sleep(0.005)


def scene(height=48, width=56):
    """A ramp with a bright disc and a dark bar, from 50 to 200."""
    rows, columns = np.mgrid[:height, :width] / np.array([height, width])[:, None, None]
    picture = 90 + 50 * columns
    picture[np.hypot(rows - 0.35, columns - 0.4) < 0.22] = 200
    picture[(abs(rows - 0.8) < 0.07) & (columns > 0.3)] = 50
    return picture


def save(path, pixels, **options):
    """Write 8 bits with Pillow, making the folder."""
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.rint(pixels).clip(0, 255).astype(np.uint8)).save(path, **options)
    return path


def noisy(seed=0, shape=(48, 56), sigma=12):
    return scene(*shape) + np.random.default_rng(seed).normal(0, sigma, shape)


def load(path):
    with Image.open(path) as image:
        return np.asarray(image)


def rms(one, other=0):
    return float(np.sqrt(np.mean((np.asarray(one, float) - other) ** 2)))


def tree(folder):
    """The bytes of every file below `folder` but the records, by relative name."""
    files = (path for path in folder.rglob("*") if path.is_file() and ".bksvd" not in path.parts)
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}
