"""One network's training: examples from simulation, and an adversary that hunts for violations."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import huber_loss, softplus

from so_lyap.roa.candidate import Candidate, as_network
from so_lyap.roa.conditions import interior
from so_lyap.roa.examples import Examples, choose
from so_lyap.roa.soap import Soap
from so_lyap.roa.swarm import Conditions, Terrain, climb

H: dict[str, Any] = dict(
    pos=512, neg=128, path=256, particles=768, worst=256, cex=128, memory=8192, every=10, life=60,
    m0=0.1, m1=0.2, m2=0.6, w0=0.05, w1=5.0, wex=1.0, ex=0.8, top=0.3, wd=0.05, stride=0.15, wpath=1.0,
    cand=2048, jit=0.05, vol=0, hub=0.3, ramp=0.7, floor=0.02, faceshare=0.25, adv=1, capdepth=1.0,
)  # fmt: skip


@dataclass(frozen=True)
class Lesson:
    """What stays fixed while a network learns."""

    candidate: Candidate
    examples: Examples
    terrain: Terrain
    activation: str
    margin: float
    curvature: float
    #: Probes known to be hard, such as a prover's counterexamples.
    hard: Tensor


class Learner:
    """Aims for a region log V < 0. All that changes is in `state`, so that a run can resume."""

    def __init__(self, lesson: Lesson, layers: list[Tensor], generator: torch.Generator) -> None:
        self.lesson, self.generator = lesson, generator
        self.layers = [layer.clone().requires_grad_() for layer in layers]
        self.optimiser = Soap(self.layers)
        examples = lesson.examples
        self.failing = interior(torch.cat([examples.failing, examples.failing_paths]))
        self.converging = interior(examples.converging)
        self.paths = interior(examples.converging_paths)
        self.equilibria = interior(examples.equilibria)
        self.count = 0
        self.particles = choose(self.converging, H["particles"], generator)
        self.velocity = torch.zeros(len(self.particles), lesson.terrain.domain.dimension).double()
        self.caps = torch.zeros(len(self.particles))
        self.strides = torch.zeros(len(self.particles), 1)
        self.counterexamples = self.particles[:1]
        self.negatives = self.failing[:0]
        self.screened = self.particles[:1]

    def step(self, rate: float, pressure: float, dexp: tuple[str, int]) -> Tensor:
        """`pressure` weighs violations against volume. Returns the terms of the loss."""
        lesson, generator = self.lesson, self.generator
        network = as_network(self.layers, lesson.activation)
        frozen = as_network([layer.detach() for layer in self.layers], lesson.activation)
        conditions = partial(lesson.candidate.conditions, frozen)
        if self.count % H["every"] == 0:
            self._screen(conditions)
        worst = self._attack(conditions)
        recalled = choose(self.counterexamples, H["cex"], generator)
        sizes = H["jit"] * 2 * torch.rand(len(recalled), 1, generator=generator) ** 2
        groups = [
            choose(self.converging, H["pos"], generator),
            torch.cat([choose(self.negatives, H["neg"], generator), choose(self.equilibria, 8, generator)]),
            choose(self.screened, H["path"], generator),
            worst,
            lesson.terrain.jitter(recalled, sizes, generator),
            choose(lesson.hard, 64, generator),
        ]
        probes = torch.cat(groups)
        s, h = lesson.candidate.conditions(network, probes, dexp)
        positives, negatives = len(groups[0]), len(groups[1])
        volume = softplus(s[:positives] * H.get("sharp", 1)).log1p().mean()
        exclusion = (H["ex"] - s[positives : positives + negatives]).relu().sum() / H["neg"]
        violation = self._violation(s, h, probes[:, -1])
        each = huber_loss(violation, torch.zeros_like(s), reduction="none", delta=H["hub"]) / H["hub"]
        easy = positives + negatives + len(groups[2])
        decrease = each[:easy].sum() / 256 * H["wpath"] * pressure ** H.get("pp", 1) + each[easy:].sum() / 256 * pressure
        loss = volume + H["wex"] * exclusion + decrease
        gradients = torch.autograd.grad(loss, self.layers)
        size = torch.nn.utils.get_total_norm(gradients).item()
        if size < torch.inf:
            self.optimiser.step([g / max(size / H.get("clip", 10), 1) for g in gradients], self.count, rate, H["wd"])
        self.count += 1
        return torch.stack([volume, exclusion, each.mean(), (s[:positives] < 0).float().mean()]).detach()

    def _slack(self, s: Tensor, h: Tensor, face: Tensor) -> Tensor:
        """h plus its margin, which grows with depth inside the region."""
        margin = (self.lesson.margin - H["m1"] * s.detach().clamp(max=0)).clamp(max=H["m2"])
        return h + margin.where(face < 0, H.get("mf", 0.03))

    def _violation(self, s: Tensor, h: Tensor, face: Tensor) -> Tensor:
        """A harmonic mean, so that a state may either leave the region or descend."""
        depth, slack = (H["top"] - s).relu(), self._slack(s, h, face).relu()
        return 2 * depth * slack / (depth + slack + 1e-9)

    def _attack(self, conditions: Conditions) -> Tensor:
        """Moves the particles, and returns the worst of them."""

        def cap(s: Tensor, h: Tensor) -> Tensor:
            # Once the descent is the larger fault, the way to a worse violation is down.
            return self.caps.minimum(H["top"] - self._slack(s, h, before[:, -1]).relu().clamp(max=H.get("bal", 10)) + 0 * s).where(self._slack(s, h, before[:, -1]) > 0, self.caps)

        for _ in range(H["adv"]):
            before = self.particles
            self.particles, s, h = climb(
                self.lesson.terrain, conditions, before, self.velocity, cap, self.strides
            )
            self.strides *= 0.15 ** (1 / H["life"] / H["adv"])
        score = torch.minimum(H["top"] - s, self._slack(s, h, before[:, -1])).nan_to_num(-9)
        order = score.topk(H["worst"]).indices
        found = before[order[:16]][score[order[:16]] > H.get("cexmin", 0.1)]
        if self.count % 2 == 0:
            self.counterexamples = torch.cat([self.counterexamples, found])[-H["memory"] :]
        return before[order]

    @torch.no_grad()
    def _screen(self, conditions: Conditions) -> None:
        """Scores fresh states, to pick hard examples and to restart the oldest particles."""
        terrain, generator = self.lesson.terrain, self.generator
        failing = torch.cat([choose(self.failing, H["cand"], generator), self.negatives])
        s, _ = conditions(failing)
        self.negatives = failing[s.argsort()[: 2 * H["neg"]]]

        count = H["cand"] // 2
        pools = (self.converging, self.paths, self.negatives, self.equilibria, self.counterexamples)
        shares = (1, 1, 0.25, 0.1, 0.15)
        inner = torch.cat([choose(p, int(count * k), generator) for p, k in zip(pools, shares)])
        inner = terrain.jitter(inner, 0.5 * torch.rand(len(inner), 1, generator=generator) ** 2, generator)
        faces = terrain.on_faces(choose(inner[:, :-1], count, generator), generator)
        probes = torch.cat([inner, faces])
        s, h = conditions(probes)
        score = torch.minimum(H["top"] - s, self._slack(s, h, probes[:, -1])).nan_to_num(-9)
        self.screened = probes[score.argsort(descending=True)[: 3 * H["path"]]]

        batches = H["life"] // H["every"]
        old = torch.arange(self.count // H["every"] % batches, len(self.particles), batches)
        score += H.get("luck", 0.3) * torch.randn(len(score), generator=generator)
        on_faces = min(int(len(old) * H["faceshare"]), len(faces))
        self.particles[old] = torch.cat([
            inner[score[: len(inner)].topk(len(old) - on_faces).indices],
            faces[score[len(inner) :].topk(on_faces).indices],
        ])
        draw = torch.rand(2, len(old), generator=generator)
        self.velocity[old] = 0
        self.caps[old] = H["top"] * 0.7 + (1 - draw[0]).log() * draw[0] * H["capdepth"]
        self.strides[old, 0] = H["stride"] * 2 * 0.25 ** draw[1]
