"""Trains a V that is cheap to prove: small, smooth, and decreasing with a margin."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import huber_loss, softplus

from so_lyap.context import Context
from so_lyap.graph import Network
from so_lyap.region import Lyapunov, Sublevels
from so_lyap.roa.candidate import Candidate, as_network, initial_layers
from so_lyap.roa.conditions import interior
from so_lyap.roa.examples import Examples, choose, collect
from so_lyap.roa.falsifier import Falsifier
from so_lyap.roa.soap import Soap
from so_lyap.roa.survey import Survey
from so_lyap.roa.swarm import Conditions, Terrain, climb

EXAMPLES = 30_000
#: The most steps, where cells are plentiful and where they are scarce.
STEPS = 3000, 30_000
_WIDTHS = 24, 24
_RATE = 0.01
_TOP = 0.15  # violations count up to this log V, and the region aims at 0
_CONVERGING, _FAILING, _EQUILIBRIA = 384, 64, 8  # the first rows of a batch
_PARTICLES = 512
#: The shares of the training after which the falsifier tests V, where cells are scarce. Past 1
#: the rate is at its least, so the steps only repair what it found. One more test follows the end.
_TESTS, _END = (0.6, 0.7, 0.8, 0.86, 0.92, 0.96, 1, 1.03, 1.06, 1.09, 1.12, 1.15), 1.18


@dataclass(frozen=True)
class _Loss:
    #: How coarse the prover's cells must be: near 0 in the plane, and near 1 for six states.
    caution: float
    #: False if every allowed state converges. Others then stand in for failing ones, unweighted.
    excluding: bool

    def slack(self, s: Tensor, h: Tensor, probes: Tensor) -> Tensor:
        """h plus a margin that grows with depth inside the region."""
        margin = min(max(0.1 * self.caution**0.6, 0.02), 0.15)
        inner = h + margin * (1 - s.detach().clamp(-2, 0) / 2)
        return inner.where(probes[:, -1] < 0, 3 * (h + 0.15 * margin))

    def score(self, s: Tensor, h: Tensor, probes: Tensor) -> Tensor:
        return torch.minimum(_TOP - s, self.slack(s, h, probes)).nan_to_num(-9)

    def __call__(self, s: Tensor, h: Tensor, probes: Tensor, rough: Tensor, share: float) -> Tensor:
        good, rate = s[:_CONVERGING], h[:_CONVERGING]
        bad, still = s[_CONVERGING:].split([_FAILING, len(s) - _CONVERGING - _FAILING])
        volume = -(torch.sigmoid(-3 * (good + 0.2)).mean() + 1e-3).log()
        volume = volume + max(1 - self.caution, 0) * softplus(2 * good).log1p().mean()
        exclusion = 0.4 * (0.5 - bad).relu().mean() + (0.4 - still[:_EQUILIBRIA]).relu().mean()
        bare = (h + 0.02).where(probes[:, -1] < 0, 3 * (h + 0.003))
        violation = _either(_TOP - s, self.slack(s, h, probes), 0.2)
        violation = violation + share * _either(0.05 - s, bare, 0.03)
        pressure = 0.3 * (4 / 0.3) ** min(1, share / 0.7)
        # Cells must shrink until their error is below V's descent, so the cost follows the ratio
        # of the two. A penalty on roughness alone would only flatten V.
        inside = torch.sigmoid(-4 * good.detach()) + 1e-6
        slowness = (inside / ((-rate).relu() + 0.15)).sum() / inside.sum()
        cost = 0.35 * ((rough + 15) * slowness).log() + 0.001 * self.caution * rough
        descent = 0.5 * min(self.caution, 1) * (rate + 0.5).relu().log1p().mean()
        return (
            volume
            + self.excluding * exclusion
            + pressure * violation
            + self.caution * min(max(0.45 * self.caution**4, 0.45), 1.2) * cost
            + descent
        )


def _either(depth: Tensor, slack: Tensor, delta: float) -> Tensor:
    """Of a harmonic mean, so that a state may either leave the region or descend."""
    depth, slack = depth.relu(), slack.relu()
    mean = 2 * depth * slack / (depth + slack + 1e-9)
    return huber_loss(mean, torch.zeros_like(mean), reduction="sum", delta=delta) / (256 * delta)


def _roughness(network: Network, features: Tensor) -> Tensor:
    """About N's third derivative as the prover sees it: with no cancelling between units."""
    weights, biases = [W[0] for W in network.weights], [b[0] for b in network.biases]
    h, jacobian, layers = features, None, []
    for W, b in zip(weights[:-1], biases, strict=False):
        jacobian = W if jacobian is None else W @ jacobian
        h = torch.addmm(b, h, W.T).tanh()
        slope = 1 - h * h
        layers.append((W, slope, (jacobian.square().sum(-1) + 1e-8).sqrt()))
        jacobian = slope[..., None] * jacobian
    adjoint, total = weights[-1], features.new_zeros(())
    for W, slope, speed in reversed(layers):
        total = total + adjoint.abs().mul((slope + 1e-3).sqrt() * speed * (speed + 0.5) ** 2).sum(
            -1
        )
        adjoint = (adjoint * slope) @ W
    return total.mean()


class _Hunt:
    """Deals batches: examples, the worst of screened states, and particles that climb."""

    def __init__(
        self,
        terrain: Terrain,
        examples: Examples,
        hard: Tensor,
        loss: _Loss,
        seeds: torch.Generator,
    ) -> None:
        self.terrain, self.loss, self.generator = terrain, loss, seeds
        self.choose = partial(choose, generator=seeds)
        self.converging, self.paths = map(
            interior, (examples.converging, examples.converging_paths)
        )
        failing = torch.cat([examples.failing, examples.failing_paths])
        self.failing = interior(failing if loss.excluding else examples.converging)
        self.equilibria = (
            interior(examples.equilibria) if len(examples.equilibria) else self.failing
        )
        self.particles = self.choose(self.converging, _PARTICLES)
        self.velocity = self.particles.new_zeros(_PARTICLES, terrain.domain.dimension)
        self.strides = self.particles.new_zeros(_PARTICLES, 1)
        self.hard = interior(hard)
        self.lowest = self.stillest = self.screened = self.worst = self.memory = self.failing[:1]

    def deal(self, conditions: Conditions, step: int) -> Tensor:
        if step % 10 == 0:
            self._screen(conditions, step // 10)
        if step % 2 == 0:
            self._climb(conditions)
        pools = self.converging, self.lowest, self.stillest, self.screened, self.memory, self.hard
        counts = _CONVERGING, _FAILING, _EQUILIBRIA, 192, 64, 8
        return torch.cat([*map(self.choose, pools, counts, strict=True), self.worst])

    def _climb(self, conditions: Conditions) -> None:
        before = self.particles

        def cap(s: Tensor, h: Tensor) -> Tensor:
            return _TOP - self.loss.slack(s, h, before).relu()

        self.particles, s, h = climb(
            self.terrain, conditions, before, self.velocity, cap, self.strides
        )
        self.strides *= 0.94
        self.worst = before[self.loss.score(s, h, before).topk(128).indices]
        self.memory = torch.cat([self.memory, self.worst[:8]])[-4096:]

    @torch.no_grad()
    def _screen(self, conditions: Conditions, turn: int) -> None:
        """Scores fresh states, and restarts the oldest particles from the worst of them."""
        terrain, generator = self.terrain, self.generator
        failing = torch.cat([self.choose(self.failing, 1024), self.lowest])
        self.lowest = failing[conditions(failing)[0].argsort()[:256]]
        equilibria = self.equilibria[:1024]
        self.stillest = equilibria[conditions(equilibria)[0].argsort()[:16]]
        pools = self.converging, self.paths, self.lowest, equilibria, self.memory, self.hard
        drawn = torch.cat(list(map(self.choose, pools, (768, 768, 256, 64, 128, 64), strict=True)))
        inner, faces = terrain.explore(drawn, 512, generator)
        probes = torch.cat([inner, faces])
        score = self.loss.score(*conditions(probes), probes)
        self.screened = probes[score.topk(512).indices]

        old = torch.arange(turn % 6, _PARTICLES, 6)
        score += 0.1 * torch.randn(len(score), generator=generator)
        on_faces = min(len(old) // 4, len(faces))
        inside = inner[score[: len(inner)].topk(len(old) - on_faces).indices]
        self.particles[old] = torch.cat([inside, faces[score[len(inner) :].topk(on_faces).indices]])
        self.velocity[old] = 0
        self.strides[old, 0] = 0.4 * 0.25 ** torch.rand(len(old), generator=generator).double()


class Apprentice:
    """One small network. Each call to `train` goes on from the weights of the last."""

    def __init__(self, survey: Survey, context: Context, earlier: int) -> None:
        """`earlier` counts the networks trained before, so that this one differs from them."""
        self.context, self.generator = context, context.generator(f"provable {earlier}")
        domain = survey.domain
        self.examples = collect(survey, domain, EXAMPLES, self.generator)
        self.candidate = Candidate(domain, survey, self.examples.converging, chart=False)
        self.terrain = Terrain(domain, survey.spread)
        self.layers = initial_layers([self.candidate.features, *_WIDTHS, 1], self.generator)

    def train(self, cells: float, seconds: float, hard: Sequence[Sequence[float]]) -> Lyapunov:
        """A V to prove in about that many cells. `hard` are states that blocked earlier ones."""
        candidate, domain = self.candidate, self.candidate.domain
        caution = min(24 / max(cells, 1) ** (1 / domain.dimension), 1.5)
        loss = _Loss(caution, excluding=len(self.examples.failing) > 0)
        states = torch.tensor(hard, dtype=torch.float64).view(-1, domain.size)
        hunt = _Hunt(self.terrain, self.examples, states, loss, self.generator)
        layers = [layer.requires_grad_() for layer in self.layers]
        optimiser, begun, scarce = Soap(layers), time.monotonic(), loss.caution > 0.1
        due, tested = list(_TESTS) * scarce, []
        steps, end = STEPS[scarce], _END if scarce else 1
        for step in self.context.progress("training a V to prove", round(end * steps)):
            spent = (time.monotonic() - begun) / max(seconds, 1e-3)
            if (share := max(step / steps, end * spent)) > end:
                break
            if due and share > due[0]:
                due = [later for later in due if later > share]
                tested.append(self._tested(hunt))
            frozen = as_network([layer.detach() for layer in layers], "tanh")
            probes = hunt.deal(partial(candidate.conditions, frozen), step)
            network, front = as_network(layers, "tanh"), candidate.front(probes, ("spectral", 1))
            features = front[:96, : candidate.features].float()
            rough = _roughness(network, features) if scarce else torch.zeros(())
            total = loss(*candidate.finish(network, front), probes, rough, share)
            gradients = torch.autograd.grad(total, layers)
            if (size := torch.nn.utils.get_total_norm(gradients).item()) < torch.inf:
                rate = _RATE * min((step + 1) / 50, max(1 - share, 0.01))
                optimiser.step([g / max(size / 10, 1) for g in gradients], step, rate, 0)
        if not tested:  # with nothing to choose from, a test would decide nothing
            return self._lyapunov()
        return max([self._tested(hunt), *tested], key=lambda each: each[0])[1]

    def _lyapunov(self) -> Lyapunov:
        layers = [layer.detach().double() for layer in self.layers]
        return self.candidate.lyapunov(as_network(layers, "tanh"))

    def _tested(self, hunt: _Hunt) -> tuple[float, Lyapunov]:
        """The share of the true region that V now holds, and V. The hunt learns where it fails.

        One violation that the particles miss would cap the whole proof.
        """
        candidate, typical, V = self.candidate, self.examples.converging, self._lyapunov()
        sublevels = Sublevels(candidate.domain.system, V)
        fresh = Context(int(torch.randint(2**31, [], generator=self.generator)), quiet=True)
        falsifier = Falsifier(sublevels, candidate.survey, self.examples, fresh)
        found = falsifier.search(8192, 40, list(hunt.hard))
        if found.probe is not None:
            hunt.hard = torch.cat([hunt.hard, found.probe[None]])
        return (sublevels.value(typical).log() < found.log_value).double().mean().item(), V
