"""What `train`, `reproduce`, `resume`, `plot` and sweeps ask of an experiment."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

from so_lyap.runs.folder import RunFolder
lazy from so_lyap.context import Context

type Choices = dict[str, str | None]
type Result = dict[str, Any]


class Recipe(ABC):
    """Subclasses are dataclasses whose fields are the top-level config keys.

    A field named in the YAML file's `defaults` receives that group's component, already built,
    and a field called `names` receives each group's chosen name.
    `seed` and `device` arrive in the context.
    """

    # The key of the result by which a sweep ranks its jobs.
    objective: ClassVar[str]
    maximise: ClassVar[bool] = True

    @classmethod
    def choose(cls, choices: Choices, given: set[str]) -> Choices:
        """Settles the groups that depend on others; None drops one. `given` has the user's keys."""
        return choices

    def ignored(self) -> dict[str, str]:
        """Keys that have no effect in this configuration, each with the reason."""
        return {}

    def prepare(self) -> dict[str, Any]:
        """Reads and checks the user's input before any folder exists.

        Returns the files to store, by name, so that `run` needs nothing outside its folder.
        """
        return {}

    @abstractmethod
    def run(self, folder: RunFolder, context: Context) -> Result:
        """Does the work, or the rest of it after an interruption, and returns the result."""

    def draw(self, folder: RunFolder, result: Result) -> None:  # noqa: B027
        """Writes the figures and the report, from the stored files and the result alone."""

    def follow_up(self, folder: RunFolder, context: Context) -> None:  # noqa: B027
        """Work on the finished run, such as its proof."""

    @abstractmethod
    def summary(self, folder: RunFolder, result: Result) -> list[str]:
        """The few plain lines that end a run."""
