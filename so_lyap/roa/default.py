"""Our method: fit the simulated region, while an adversary closes V's violations."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from so_lyap.context import Context
from so_lyap.roa.candidate import Candidate, as_network, initial_layers
from so_lyap.roa.examples import collect
from so_lyap.roa.learner import H, Learner, Lesson
from so_lyap.roa.method import Dexp, Model, Trained, require_positive
from so_lyap.roa.survey import Survey
from so_lyap.roa.swarm import Terrain
from so_lyap.systems import Domain, System


@dataclass(frozen=True)
class DefaultMethod:
    steps: int = 12_000
    rate: float = 2e-3
    members: int = 1
    activation: Literal["silu", "tanh"] = "silu"
    with_f: bool = True
    margin: float = 0.1
    curvature: float = 0.0
    examples: int = 60_000

    def __post_init__(self) -> None:
        require_positive("method", self, "steps", "rate", "members", "margin", "examples")

    def train(self, system: System, model: Model, dexp: Dexp, context: Context) -> Trained:
        survey, domain = Survey(system), Domain(system, model.chart)
        examples = collect(survey, domain, self.examples, context.generator("examples"))
        candidate = Candidate(domain, survey, examples.converging, model.chart, self.with_f)
        terrain = Terrain(domain, survey.spread)
        hard = torch.zeros(0, domain.size + 1, dtype=torch.float64)
        lesson = Lesson(candidate, examples, terrain, self.activation, self.margin, self.curvature, hard)
        generator = context.generator("member 0")
        layers = initial_layers([candidate.features, *model.widths, 1], generator)
        learner = Learner(lesson, layers, generator)
        history: dict[str, list[float]] = {"step": [], "volume": [], "exclusion": [], "decrease": [], "held": []}
        total: Tensor | float = 0
        for step in context.progress("training", self.steps):
            share = step / self.steps
            rate = self.rate * min((step + 1) / 50, max(1 - share, H["floor"]) ** H.get("lp", 1))
            pressure = H["w0"] * (H["w1"] / H["w0"]) ** min(1, share / H["ramp"])
            total = total + learner.step(rate, pressure, dexp.at(step, self.steps))
            if (step + 1) % 50 == 0:
                for values, value in zip(history.values(), [step + 1, *(total / 50).tolist()]):
                    values.append(value)
                total = 0
        network = as_network([layer.detach().cpu().double() for layer in learner.layers], self.activation)
        return Trained(candidate.lyapunov(network), history, dexp.switch_step(self.steps))
