"""Our method: fit the simulated region, while an adversary closes V's violations."""

import math
from dataclasses import dataclass

from torch import Tensor

from so_lyap.context import Context, workers
from so_lyap.errors import InputError
from so_lyap.graph import Network
from so_lyap.roa.adversary import BATCHES, Adversary
from so_lyap.roa.candidate import Candidate, as_network, initial_layers
from so_lyap.roa.examples import collect
from so_lyap.roa.learner import Learner
from so_lyap.roa.method import Dexp, Model, Trained, require_positive
from so_lyap.roa.survey import Survey
from so_lyap.systems import Domain, System

_TURNS_PER_CHECKPOINT = 250


@dataclass(frozen=True)
class DefaultMethod:
    #: Multiplies the default number of steps, which is lower where each step takes more work.
    budget: float = 1.0
    #: Sets the number of steps outright.
    steps: int | None = None
    #: SOAP's highest rate.
    rate: float = 5e-3
    #: How many converging states to simulate as examples.
    examples: int = 60_000
    #: How many forecasts of the state the network sees.
    lookahead: int = 2

    def __post_init__(self) -> None:
        given = ["steps"] * (self.steps is not None)
        require_positive("method", self, "budget", "rate", "examples", *given)
        if not 0 <= self.lookahead <= 8:
            raise InputError(f"method.lookahead is {self.lookahead}. Choose it from 0 to 8.")

    def train(self, system: System, model: Model, dexp: Dexp, context: Context) -> Trained:
        survey, domain = Survey(system), Domain(system, model.chart)
        examples = collect(survey, domain, self.examples, context.generator("examples"))
        candidate = Candidate(
            domain, survey, examples.converging, model.chart, True, self.lookahead
        )
        adversary = Adversary(candidate, examples, context.generator("adversary"))
        steps = self.steps or math.ceil(self.budget * _usual_steps(candidate))
        layers = initial_layers(
            [candidate.features, *model.widths, 1], context.generator("weights")
        )
        learner = Learner(candidate, [p.to(context.device) for p in layers], steps, self.rate)

        def deal(network: Network, turn: int) -> list[Tensor]:
            probes, roles = adversary.deal(network, turn)
            fronts = candidate.front(probes.flatten(0, 1), dexp.at(turn * BATCHES, steps))
            return [fronts.unflatten(0, probes.shape[:2]), probes[..., -1], roles]

        # In each turn the network learns from one deal, while the adversary prepares the next.
        with workers() as pool:
            if saved := context.restore("default"):
                adversary.restore(saved["adversary"])
                learner.restore(saved["learner"])
                start, batches = saved["turn"], saved["batches"]
            else:
                start, batches = 0, deal(learner.network(), 0)
            for turn in context.progress("training", math.ceil(steps / BATCHES), start):
                dealing = pool.submit(deal, learner.network(), turn + 1)
                pool.submit(learner.learn, turn * BATCHES, *batches).result()
                batches = dealing.result()
                if (turn + 1) % _TURNS_PER_CHECKPOINT == 0:
                    states = {"adversary": adversary.state(), "learner": learner.state()}
                    context.save("default", {"turn": turn + 1, "batches": batches, **states})
        network = as_network([layer.cpu().double() for layer in learner.layers], "silu")
        return Trained(candidate.lyapunov(network), learner.history, dexp.switch_step(steps))


def _usual_steps(candidate: Candidate) -> float:
    """Fewer for a planar system, which needs fewer, and where each step takes more work."""
    work = (2500 + candidate.operations) / 4000
    return 14_000 * min(1, candidate.domain.dimension / 6) / max(1, work)
