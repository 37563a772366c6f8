"""A run's folder: plain data, written atomically and read without executing anything."""

import io
import itertools
import json
import os
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any, Self

lazy import filelock
lazy import torch
lazy import yaml

from so_lyap.errors import InputError

FORMAT = 1
MANIFEST = "run.json"
RESULT = "result.json"
LOCK = ".lock"
PARTIAL = ".partial-"


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yields a scratch path with the same suffix, which replaces `path` once it is whole."""
    scratch = path.with_name(f"{PARTIAL}{secrets.token_hex(4)}{path.suffix}")
    try:
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def encode(name: str, content: Any) -> bytes:
    """Bytes and text as they are; anything else as the suffix says: .json, .yaml or .pt."""
    match content, Path(name).suffix:
        case bytes(), _:
            return content
        case str(), _:
            return content.encode(errors="replace")
        case _, ".json":
            return (
                json.dumps(content, indent=None if len(str(content)) > 1e4 else 2) + "\n"
            ).encode()
        case _, ".yaml":
            return yaml.safe_dump(content, sort_keys=False, allow_unicode=True, encoding="utf-8")
        case _, ".pt":
            torch.save(content, buffer := io.BytesIO())
            return buffer.getvalue()
    raise TypeError(f"no encoding for {name}")


def decode(name: str, data: bytes) -> Any:
    match Path(name).suffix:
        case ".json":
            return json.loads(data)
        case ".yaml":
            return yaml.safe_load(data)
        case ".pt":
            return torch.load(io.BytesIO(data), map_location="cpu", weights_only=True)
    return data


def require_empty(path: Path) -> None:
    """Refuses an `out` that is a file or holds files."""
    if path.exists() and not path.is_dir():
        raise InputError(f"out={path} is a file. Name a new or empty folder.")
    if path.is_dir() and any(entry.name != LOCK for entry in path.iterdir()):
        resume = ", or finish that run with `so-lyap resume`" * (path / MANIFEST).exists()
        raise InputError(f"out={path} already holds files. Name a new or empty folder{resume}.")


def new_path(label: str, parent: Path = Path("outputs")) -> Path:
    """Makes a folder named by the time and `label`; no other process is given the same one."""
    stem = f"{datetime.now():%Y-%m-%d_%H-%M-%S}_{label}"
    for count in itertools.count(1):
        path = parent / (stem if count == 1 else f"{stem}_{count}")
        parent.mkdir(parents=True, exist_ok=True)
        try:
            path.mkdir()
        except FileExistsError:
            continue
        break
    return path


class RunFolder:
    """The files of one run or sweep. `run.json` is there from the start, `result.json` last."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)

    @classmethod
    def create(cls, path: Path, manifest: dict[str, Any], files: dict[str, Any]) -> Self:
        """Claims a new or empty folder, and stores all that the work needs to start or resume."""
        require_empty(path)
        path.mkdir(parents=True, exist_ok=True)
        folder = cls(path)
        with folder.locked():
            require_empty(path)
            for name, content in files.items():
                folder.write(name, content)
            folder.write(MANIFEST, {"format": FORMAT} | manifest)
        return folder

    @classmethod
    def open(
        cls, path: str | os.PathLike[str], kind: str | None = None, *, finished: bool = True
    ) -> Self:
        """Checks that `path` is a run that this release reads, and of `kind` if one is given."""
        folder = cls(Path(path).expanduser())
        if not folder.has(MANIFEST):
            fault = f"has no {MANIFEST}" if folder.path.is_dir() else "is not a folder"
            raise InputError(
                f"{path} {fault}, so it is not a run. Give the folder that `so-lyap train` "
                "printed, or train again if that stopped before it began."
            )
        for name in (MANIFEST, RESULT)[: 1 + folder.has(RESULT)]:
            if (found := folder.read(name, lambda data: int(data["format"]))) > FORMAT:
                raise InputError(
                    f"{path} has format {found}, from a newer so-lyap; this one reads up to "
                    f"format {FORMAT}. Upgrade so-lyap to open it."
                )
        if kind and folder.kind != kind:
            fix = "one of its job folders" if folder.kind == "sweep" else f"a {kind} run"
            raise InputError(f"{path} is a {folder.kind} folder, not a {kind} run. Give {fix}.")
        if finished and not folder.has(RESULT):
            raise InputError(f"{path} is not finished. Finish it with `so-lyap resume`.")
        return folder

    @cached_property
    def kind(self) -> str:
        """The recipe's name in the registry, or "sweep"."""
        return self.read(MANIFEST, lambda manifest: str(manifest["kind"]))

    def has(self, name: str) -> bool:
        return (self.path / name).is_file()

    def read[T = Any](self, name: str, parse: Callable[[Any], T] = lambda content: content) -> T:
        """The decoded file, passed through `parse`. A fault in either means a damaged run."""
        try:
            return parse(decode(name, (self.path / name).read_bytes()))
        except ImportError, MemoryError, PermissionError:
            raise
        except Exception as error:
            fault = "is missing" if isinstance(error, FileNotFoundError) else "cannot be read"
            cause = f" ({error})" if isinstance(error, InputError) else ""
            raise InputError(
                f"The run {self.path} is damaged: {name} {fault}{cause}. "
                "Restore that file from a copy, or train again."
            ) from error

    def write(self, name: str, content: Any) -> None:
        with self.writing(name) as scratch:
            scratch.write_bytes(encode(name, content))

    @contextmanager
    def writing(self, name: str) -> Iterator[Path]:
        """For libraries that write to a path: `with folder.writing("a.png") as path: ...`."""
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic(path) as scratch:
            yield scratch

    def update_result(self, **changes: Any) -> None:
        self.write(RESULT, self.read(RESULT, dict) | changes)

    @contextmanager
    def locked(self, *, wait: bool = False) -> Iterator[None]:
        """Keeps other writers out. The lock ends with its process, however that ends."""
        lock = filelock.FileLock(self.path / LOCK)
        try:
            lock.acquire(blocking=wait)
        except filelock.Timeout:
            raise InputError(
                f"Another so-lyap is working in {self.path}. Let it finish, or use another folder."
            ) from None
        try:
            yield
        finally:
            lock.release()
