import sys
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import ClassVar

import pytest
import torch

from so_lyap.errors import InputError, WorkError
from so_lyap.experiments.recipe import Recipe
from so_lyap.experiments.registry import KINDS


@dataclass
class Hill(Recipe):
    """An experiment that takes no time. Its score peaks at a = 2, b = 3."""

    a: float = 0.0
    b: float = 0.0
    note: str = ""
    weights: list[float] = field(default_factory=lambda: [1.0, 1.0])
    objective = "score"
    faults: ClassVar[dict] = {}
    steps_done: ClassVar[list] = []

    def prepare(self):
        if self.a < 0:
            raise InputError("a is negative.")
        return {"input.json": self.a}

    def run(self, folder, context):
        if self.b < 0:
            raise WorkError("It diverged.")
        for step in range((context.restore("hill") or {"step": 0})["step"], 3):
            if fault := self.faults.pop((self.a, step), None):
                raise fault
            self.steps_done.append((self.a, step))
            context.save("hill", {"step": step + 1})
        score = 10 - (folder.read("input.json") - 2) ** 2 - (self.b - 3) ** 2 + context.seed / 10
        return {"score": score, "threads": torch.get_num_threads()}

    def summary(self, folder, result):
        return [f"score {result['score']}"]


@pytest.fixture
def hill(monkeypatch):
    """Registers `experiment=hill`, with one line, as any new experiment is."""
    monkeypatch.setitem(sys.modules, "toy", SimpleNamespace(Hill=Hill))
    monkeypatch.setitem(KINDS["experiment"], "hill", "toy:Hill")
    monkeypatch.setattr(Hill, "faults", {})
    monkeypatch.setattr(Hill, "steps_done", [])
    return Hill
