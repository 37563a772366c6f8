"""Our method: fit the simulated region, while an adversary closes V's violations."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from so_lyap.context import Context
from so_lyap.roa.candidate import Candidate, as_network, initial_layers
from so_lyap.roa.examples import collect
from so_lyap.roa.adversary import Adversary
from so_lyap.roa.loss import H, Loss
from so_lyap.roa.soap import Soap
from so_lyap.roa.method import Dexp, Model, Trained, require_positive
from so_lyap.roa.survey import Survey
from so_lyap.roa.swarm import Terrain
from so_lyap.systems import Domain, System


@dataclass(frozen=True)
class DefaultMethod:
    steps: int = 12_000
    rate: float = 5e-3
    members: int = 1
    activation: Literal["silu", "tanh"] = "silu"
    with_f: bool = True
    margin: float = 0.1
    examples: int = 60_000

    def __post_init__(self) -> None:
        require_positive("method", self, "steps", "rate", "members", "margin", "examples")

    def train(self, system: System, model: Model, dexp: Dexp, context: Context) -> Trained:
        survey, domain = Survey(system), Domain(system, model.chart)
        examples = collect(survey, domain, self.examples, context.generator("examples"))
        candidate = Candidate(domain, survey, examples.converging, model.chart, self.with_f)
        layers = initial_layers([candidate.features, *model.widths, 1], context.generator("weights"))
        layers = [layer.to(context.device) for layer in layers]
        adversary = Adversary(candidate, examples, context.generator("adversary"))
        optimiser, loss = Soap(layers), Loss()
        history: dict[str, list[float]] = {"step": [], "volume": [], "exclusion": [], "decrease": [], "held": []}
        total = torch.zeros(4).double()

        def deal(network, turn):
            probes, roles = adversary.deal(network, turn, 4)
            fronts = candidate.front(probes.flatten(0, 1), dexp.at(turn * 4, self.steps))
            return fronts.unflatten(0, probes.shape[:2]), probes[..., -1], roles

        dealt = deal(as_network(layers, self.activation), 0)
        for turn in context.progress("training", self.steps // 4):
            fronts, faces, roles = dealt
            dealt = deal(as_network(layers, self.activation), turn + 1)
            for step, (front, face) in enumerate(zip(fronts, faces), 4 * turn):
                share = step / self.steps
                rate = self.rate * min((step + 1) / 50, max(1 - share, H["floor"]) ** H["lp"])
                pressure = H["w0"] * (H["w1"] / H["w0"]) ** min(1, share / H["ramp"])
                network = as_network(layers, self.activation)
                parameters = [p.requires_grad_() for p in (*network.weights, *network.biases)]
                terms = loss(*candidate.finish(network, front), face, roles)
                grads = torch.autograd.grad(terms, parameters, terms.new_tensor([1, 1, pressure, 0]))
                gradients = [torch.cat([w, b[..., None]], -1) for w, b in zip(grads, grads[len(layers):])]
                size = torch.nn.utils.get_total_norm(gradients).item()
                if size < torch.inf:
                    if size > H["clip"]:
                        gradients = [g * (H["clip"] / size) for g in gradients]
                    optimiser.step(gradients, step, rate, H["wd"])
                total += terms.detach()
                if (step + 1) % 50 == 0:
                    for values, value in zip(history.values(), [step + 1, *(total / 50).tolist()]):
                        values.append(value)
                    total.zero_()
        network = as_network([layer.cpu().double() for layer in layers], self.activation)
        return Trained(candidate.lyapunov(network), history, dexp.switch_step(self.steps))
