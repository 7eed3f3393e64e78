"""A store is a folder, which is made under a hidden name and outlasts a run that is killed."""

import json
import os
import shutil
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

from bksvd_cli.errors import FileError
from bksvd_cli.files.formats import UNFINISHED
from bksvd_cli.run.output.atomic import PREFIX, lock, name_digest
from bksvd_cli.run.output.fingerprints import real_path


class Ledger:
    """Which blocks of an unfinished store are done. Each has a file, so workers share none."""

    def __init__(self, store: Path) -> None:
        self._folder = store / UNFINISHED

    def counts(self, block: str) -> list[Any] | None:
        """What the report needs to know of a block; None until it is done."""
        try:
            return json.loads((self._folder / block).read_text())
        except (FileNotFoundError, ValueError):
            return None

    def enter(self, block: str, counts: list[Any]) -> list[Any]:
        """Gives them back as a resumed run would read them: JSON has none of NumPy's numbers."""
        text = json.dumps(counts, default=lambda number: number.item())
        (self._folder / block).write_text(text)
        return json.loads(text)


class AtomicStore(ExitStack):
    """Like `AtomicFile`, but what was done stays when the context is left without `publish`."""

    def __init__(self, target: Path, origin: object) -> None:
        """`origin` is all that the pixels depend on, as JSON can hold it."""
        super().__init__()
        self.target = real_path(target)
        self._claim = self.target.with_name(f"{PREFIX}{name_digest(self.target.name)}.lock")
        # Named by its origin too, since a killed run's workers may still be writing to theirs.
        origin_digest = name_digest(json.dumps(origin))[:8]
        self.path = self._claim.with_name(f"{self._claim.stem}-{origin_digest}.unfinished")
        if not lock(claim := self._claim.open("ab")):
            claim.close()
            raise FileError(target, "is being written by another run", "Wait for that to end")
        self.callback(self._let_go, claim)

    def _let_go(self, claim: IO[bytes]) -> None:
        claim.close()
        if not self.path.exists():
            self._claim.unlink(missing_ok=True)

    def resumes(self, plan: object) -> bool:
        """Whether a run of the same origin and plan was `begun`. What any other left is removed."""
        self._record = json.dumps(plan)
        try:
            if (self.path / UNFINISHED / "plan").read_text() == self._record:
                return True
        except FileNotFoundError:
            pass
        for other in self.path.parent.glob(f"{self._claim.stem}-*.unfinished"):
            shutil.rmtree(other)
        (self.path / UNFINISHED).mkdir(parents=True)
        return False

    def begun(self) -> None:
        (self.path / UNFINISHED / "plan").write_text(self._record)

    def sync(self) -> None:
        """Its many files are too slow to flush one by one."""
        if hasattr(os, "sync"):
            os.sync()

    def publish(self) -> None:
        """A folder cannot be replaced in one step, so the old one is moved aside first."""
        shutil.rmtree(self.path / UNFINISHED)
        old = self._claim.with_suffix(".replaced")
        shutil.rmtree(old, ignore_errors=True)
        if self.target.exists():
            self.target.rename(old)
        self.path.rename(self.target)
        if old.is_dir():
            shutil.rmtree(old)
        old.unlink(missing_ok=True)
