"""What a long computation needs from its caller: a seed, a device, checkpoints and progress."""

import contextlib
import ctypes
import gc
import platform
import random
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Protocol

import torch
from tqdm import tqdm


class Checkpoints(Protocol):
    """Named snapshots that hold only tensors, numbers, strings, lists and dicts."""

    def load(self, name: str) -> dict[str, Any] | None: ...

    def save(self, name: str, state: dict[str, Any]) -> None: ...


@dataclass(frozen=True)
class Context:
    seed: int = 0
    device: str = "cpu"
    checkpoints: Checkpoints | None = None
    quiet: bool = False

    def restore(self, name: str) -> dict[str, Any] | None:
        return None if self.checkpoints is None else self.checkpoints.load(name)

    def save(self, name: str, state: dict[str, Any]) -> None:
        if self.checkpoints is not None:
            self.checkpoints.save(name, state)

    def generator(self, purpose: str) -> torch.Generator:
        """A random stream fixed by the seed, and independent of every other purpose's."""
        return torch.Generator().manual_seed(
            random.Random(f"{self.seed} {purpose}").getrandbits(63)
        )

    def progress(self, label: str, stop: int, start: int = 0) -> Iterable[int]:
        """`range(start, stop)`, with a bar on standard error."""
        steps = range(start, stop)
        return tqdm(
            steps, label, stop, initial=start, disable=self.quiet, mininterval=1, leave=False
        )


def keep_freed_memory() -> None:
    """Stops glibc from handing each freed array back to the kernel, for the whole process.

    Faulting the same pages in again at every step costs a quarter of the training time. Python's
    collector also runs less often, since it takes a third of the time to build a long graph.
    """
    gc.set_threshold(200_000)
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(trim_threshold, 2**27)
        ctypes.CDLL(None).mallopt(mmap_threshold, 2**25)


@contextlib.contextmanager
def workers() -> Iterator[ThreadPoolExecutor]:
    """Hands torch's threads to whole tasks, which scales better than splitting small operations."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with ThreadPoolExecutor(threads, initializer=torch.set_num_threads, initargs=(1,)) as pool:
            yield pool
    finally:
        torch.set_num_threads(threads)
