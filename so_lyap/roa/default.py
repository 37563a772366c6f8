"""Our method: learn a Lyapunov function where the flow ends up, and carry it out along the flow."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from so_lyap.context import Context, workers
from so_lyap.errors import InputError, WorkError
from so_lyap.graph import Network
from so_lyap.roa.adversary import BATCHES, Adversary
from so_lyap.roa.candidate import Candidate, as_network, initial_layers
from so_lyap.roa.examples import Examples, collect
from so_lyap.roa.extension import Extension, Plan
from so_lyap.roa.forecast import Forecast
from so_lyap.roa.learner import Learner
from so_lyap.roa.method import Dexp, Model, Trained, require_positive
from so_lyap.roa.survey import Survey
from so_lyap.systems import Domain, System

_TURNS_PER_CHECKPOINT = 250


@dataclass(frozen=True)
class DefaultMethod:
    #: The network's training steps.
    steps: int = 3000
    #: SOAP's highest rate.
    rate: float = 5e-3
    #: How many converging states to simulate as examples.
    examples: int = 30_000
    #: Multiplies the work that V spends on its forecast. 0 leaves the network alone.
    forecast: float = 1.0
    #: The most forecasts to try, with the network. The ellipsoid gets half as many.
    trials: int = 4

    def __post_init__(self) -> None:
        require_positive("method", self, "steps", "rate", "examples", "trials")
        if not 0 <= self.forecast <= 8:
            raise InputError(f"method.forecast is {self.forecast}. Choose it from 0 to 8.")

    def train(self, system: System, model: Model, dexp: Dexp, context: Context) -> Trained:
        survey, domain = Survey(system), Domain(system, model.chart)
        examples = collect(survey, domain, self.examples, context.generator("examples"))
        if not self.forecast:
            return self._learn(survey, domain, examples, model, dexp, context)

        operations = self.forecast * min(max(2500 * domain.dimension, 10_000), 30_000)
        forecast = Forecast(survey, domain, examples.converging)
        extension = Extension(forecast, examples, operations, context)
        # An ellipsoid that holds less than half will lose to the network.
        plain = extension.best(None, Plan(), math.ceil(self.trials / 2), bar=0.5)
        # The network must hold the forecast's ends, and must descend wherever they might fall.
        paths = [examples.converging, examples.converging_paths[::2]]
        ends, later = (extension.ends(plain.plan, z) for z in paths)
        if len(ends) > 100:
            paths = [ends, later, *paths]
            examples = replace(examples, converging=ends, converging_paths=torch.cat(paths))
        trained = self._learn(survey, domain, examples, model, dexp, context)
        # The network needs less of a horizon, which pays for shorter and truer steps. Where the
        # ellipsoid did badly, the reason for that matters more.
        plan = Plan(longer=plain.plan.longer - 1)
        if plain.held < 0.5:
            plan = next(lead for lead in plain.leads if lead != plain.plan)
        learned = extension.best(trained.lyapunov.graph, plan, self.trials, plain.to_beat)
        winner = learned if learned.held > plain.to_beat else plain
        others = [(each.lyapunov, each.held) for each in extension.leaders if each is not winner]
        spares = sorted(others, key=lambda spare: spare[1], reverse=True)[:3]
        return replace(trained, lyapunov=winner.lyapunov, spares=spares)

    def _learn(
        self,
        survey: Survey,
        domain: Domain,
        examples: Examples,
        model: Model,
        dexp: Dexp,
        context: Context,
    ) -> Trained:
        """A network's V that holds as many of the converging examples as it can."""
        candidate, steps = Candidate(domain, survey, examples.converging, model.chart), self.steps
        adversary = Adversary(candidate, examples, context.generator("adversary"))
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
        if not all(layer.abs().max() < 1e6 for layer in learner.layers):
            raise WorkError("training diverged, so there is no region. Lower method.rate.")
        network = as_network([layer.cpu().double() for layer in learner.layers], "silu")
        return Trained(candidate.lyapunov(network), learner.history, dexp.switch_step(steps))
