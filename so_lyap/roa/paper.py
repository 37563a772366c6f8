"""The recipe of "Learning Neural Maximal Lyapunov Functions on SO(n)", unchanged.

The paper leaves open the widths, the activation, β, the optimiser, the batch and how often it is
redrawn. Those here are our choices.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from so_lyap import lie
from so_lyap.context import Context
from so_lyap.errors import InputError, WorkError
from so_lyap.graph import Builder, Network
from so_lyap.region import Lyapunov
from so_lyap.roa.candidate import as_network, coordinates, initial_layers
from so_lyap.roa.method import Dexp, Model, Trained, require_positive
from so_lyap.systems import Domain, System

_LOG_EVERY, _SAVE_EVERY = 20, 1000


@dataclass(frozen=True)
class Batch:
    """States as the networks see them, u = (ω, x), with all that needs no weights."""

    u: Tensor
    du: Tensor
    #: ‖R − I‖²_F + ‖x‖², and its time derivative.
    norm: Tensor
    norm_rate: Tensor


def make_batch(domain: Domain, omega: Tensor, x: Tensor, dexp: tuple[str, int]) -> Batch:
    m, E = domain.system.m, lie.exp(omega)
    f = domain.velocity(torch.cat([domain.cover.lift(E), x], 1))[:, m:].nan_to_num(0, 0, 0)
    shifted = x - domain.target[domain.cover.size :]
    u = torch.cat([omega, shifted], 1)
    # The left-trivialised gradient is Jᵀ∇_ω V with J = dExp⁻¹, so ⟨Jᵀ∇_ω V, x⟩ = ⟨∇_ω V, J x⟩.
    du = torch.cat([lie.dexp_inv(omega, x[:, :m], *dexp), f], 1)
    norm = (E - torch.eye(domain.system.n)).square().sum((1, 2)) + shifted.square().sum(1)
    norm_rate = 4 * (lie.vee(E) * x[:, :m]).sum(1) + 2 * (shifted * f).sum(1)
    return Batch(u, du, norm, norm_rate)


def residual(psi: Network, phi: Network, alpha: Tensor, beta: float, batch: Batch) -> Tensor:
    """Zubov's r = V̇ + φ(1 − V)."""
    u, du = (torch.nn.functional.pad(t.to(alpha), (0, 0, 1, 0)) for t in (batch.u, batch.du))
    norm, norm_rate = batch.norm.to(alpha), batch.norm_rate.to(alpha)
    (value, rate), other = psi.tangent(u, du), phi(u)  # row 0 is the target
    z = value[1:] - value[0]
    V = z.square().sum(1) + alpha * norm
    V_rate = 2 * (z * rate[1:]).sum(1) + alpha * norm_rate
    return V_rate + ((other[1:] - other[0]).square().sum(1) + beta * norm) * (1 - V)


def lyapunov(domain: Domain, psi: Network, alpha: float) -> Lyapunov:
    """V = ‖ψ(Log R, x) − ψ(0)‖² + α(‖R − I‖²_F + ‖x‖²)"""
    builder = Builder(domain.size)
    u, _ = coordinates(domain, builder.inputs, chart=True)
    z = builder.block("network", u, psi) - psi(torch.zeros(1, len(u)).double())[0].numpy()
    E = domain.cover.matrix(domain.split(builder.inputs)[0])
    far = np.concatenate([(E - np.eye(len(E))).ravel(), u[domain.system.m :]])
    return Lyapunov(builder.graph([z @ z + far @ far * alpha]), cut=True)


@dataclass(frozen=True)
class PaperMethod:
    steps: int = 10_000
    #: Adam's rate, which decays to zero along a cosine.
    rate: float = 1e-3
    batch: int = 1024
    #: The steps between fresh batches.
    resample_every: int = 1
    #: α at the start, and the fixed β.
    alpha: float = 0.1
    beta: float = 0.01

    def __post_init__(self) -> None:
        keys = ("steps", "rate", "batch", "resample_every", "alpha", "beta")
        require_positive("method", self, *keys)

    def train(self, system: System, model: Model, dexp: Dexp, context: Context) -> Trained:
        if not model.chart:
            raise InputError("method=paper is defined on the Log chart. Use model=log.")
        domain, generator = Domain(system, cut=True), context.generator("paper")
        sizes = [domain.dimension, *model.widths, domain.dimension]
        psi, phi = initial_layers(sizes, generator), initial_layers(sizes, generator)
        log_alpha = torch.tensor(self.alpha).log()
        parameters = [p.to(context.device).requires_grad_() for p in (*psi, *phi, log_alpha)]
        psi, phi, log_alpha = parameters[: len(psi)], parameters[len(psi) : -1], parameters[-1]
        optimiser = torch.optim.Adam(parameters, fused=True)
        history: dict[str, list[float]] = {"step": [], "residual": []}
        start = 0
        if saved := context.restore("paper"):
            start, history = saved["step"], saved["history"]
            optimiser.load_state_dict(saved["optimiser"])
            for parameter, value in zip(parameters, saved["parameters"], strict=True):
                parameter.data.copy_(value)

        for step in context.progress("training", self.steps, start):
            if step == start or step % self.resample_every == 0:
                batch = self._draw(domain, step - step % self.resample_every, dexp, context)
            networks = as_network(psi, "tanh"), as_network(phi, "tanh")
            loss = residual(*networks, log_alpha.exp(), self.beta, batch).square().mean()
            optimiser.param_groups[0]["lr"] = (
                self.rate * math.cos(step / self.steps * math.pi / 2) ** 2
            )
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            if step % _LOG_EVERY == 0 or step + 1 == self.steps:
                history["step"].append(step)
                history["residual"].append(loss.item())
            if not loss.isfinite():
                raise WorkError(f"training diverged at step {step}. Lower method.rate.")
            if (step + 1) % _SAVE_EVERY == 0:
                state = {"optimiser": optimiser.state_dict(), "parameters": parameters}
                context.save("paper", {"step": step + 1, "history": history, **state})

        final = as_network([layer.detach().cpu().double() for layer in psi], "tanh")
        V = lyapunov(domain, final, log_alpha.exp().item())
        return Trained(V, history, dexp.switch_step(self.steps), claimed_level=1.0)

    def _draw(self, domain: Domain, step: int, dexp: Dexp, context: Context) -> Batch:
        generator = context.generator(f"paper batch {step}")
        share = torch.rand(self.batch, 1 + domain.system.d, generator=generator).double()
        if domain.arc:
            low, high = max(domain.arc[0], -math.pi), min(domain.arc[1], math.pi)
            omega = low + share[:, :1] * (high - low)
        else:
            omega = lie.sample_chart(self.batch, domain.system.n, generator)
        x = domain.low + share[:, 1:] * (domain.high - domain.low)
        return make_batch(domain, omega, x, dexp.at(step, self.steps))
