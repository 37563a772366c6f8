"""Snapshots of unfinished work, kept in the run's folder until its result is written."""

import shutil
import time
from typing import Any

from so_lyap.errors import InputError
from so_lyap.runs.folder import RunFolder

CLOCK = "checkpoints/seconds.json"


class FolderCheckpoints:
    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder
        self.start = time.monotonic() - (self._read(CLOCK) or 0)

    @property
    def seconds(self) -> float:
        """The time worked so far, over every sitting."""
        return time.monotonic() - self.start

    def load(self, name: str) -> dict[str, Any] | None:
        return self._read(f"checkpoints/{name}.pt")

    def save(self, name: str, state: dict[str, Any]) -> None:
        self.folder.write(f"checkpoints/{name}.pt", state)
        self.folder.write(CLOCK, self.seconds)

    def clear(self) -> None:
        shutil.rmtree(self.folder.path / "checkpoints", ignore_errors=True)

    def _read(self, name: str) -> Any:
        try:
            return self.folder.read(name)
        except InputError:
            # The seed fixes the work, so a missing or damaged snapshot costs only time.
            return None
