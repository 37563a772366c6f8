"""Hunts for a network's violations while it learns, and deals the batches that it learns from."""

from functools import partial

import torch
from torch import Tensor

from so_lyap.graph import Network
from so_lyap.roa import loss
from so_lyap.roa.candidate import Candidate
from so_lyap.roa.conditions import interior
from so_lyap.roa.examples import Examples, choose
from so_lyap.roa.leaks import find_leaks
from so_lyap.roa.swarm import Conditions, Terrain, climb

#: The batches in a deal. The particles take one step for each.
BATCHES = 4
_PARTICLES = 768
_LIFE = 12  # deals until a particle restarts
_MEMORY = 8192  # past violations, which are shown again so that they stay closed
_STATE = ("particles", "velocity", "caps", "strides", "counterexamples")


class Adversary:
    def __init__(
        self, candidate: Candidate, examples: Examples, generator: torch.Generator
    ) -> None:
        domain = candidate.domain
        self.candidate, self.generator = candidate, generator
        self.terrain = Terrain(domain, candidate.survey.spread)
        self.choose = partial(choose, generator=generator)
        self.converging = interior(examples.converging)
        self.paths = interior(examples.converging_paths)
        self.failing = interior(torch.cat([examples.failing, examples.failing_paths]))
        self.equilibria = interior(examples.equilibria)
        self.leaks = find_leaks(self.terrain, candidate.survey, examples, 16_384, generator)
        near = domain.sample_scales(8192, generator, 1e-2)
        self.near = interior(near[domain.allows(near)])

        self.particles = self.choose(self.converging, _PARTICLES)
        self.velocity = self.particles.new_zeros(_PARTICLES, domain.dimension)
        self.caps = torch.zeros(_PARTICLES)
        self.strides = self.particles.new_zeros(_PARTICLES, 1)
        self.counterexamples = self.particles[:1].clone()

    def state(self) -> dict[str, Tensor]:
        """All that changes, so that a run can resume."""
        return {key: getattr(self, key) for key in _STATE} | {"random": self.generator.get_state()}

    def restore(self, state: dict[str, Tensor]) -> None:
        self.generator.set_state(state["random"])
        for key in _STATE:
            setattr(self, key, state[key])

    def deal(self, network: Network, turn: int) -> tuple[Tensor, Tensor]:
        """Probes, shape (BATCHES, rows, ·), and the role of each row."""
        conditions = partial(self.candidate.conditions, network)
        failing = torch.cat([self.choose(self.failing, 512), self.choose(self.leaks, 512)])
        lowest = failing[conditions(failing)[0].argsort(stable=True)[:192]]
        screened = self._screen(conditions, lowest, turn)
        hunted = torch.cat([self._hunt(conditions, 192) for _ in range(BATCHES)])
        recalled = self.choose(self.counterexamples, BATCHES * 128)
        recalled = self.terrain.scatter(recalled, 0.1, self.generator)
        drawn = [
            (loss.CONVERGING, self.converging, loss.ROWS[loss.CONVERGING]),
            (loss.ON_THE_WAY, self.paths, loss.ROWS[loss.ON_THE_WAY]),
            (loss.FAILING, lowest, loss.ROWS[loss.FAILING] - 8),
            (loss.FAILING, self.equilibria, 8),
            (loss.SUSPECT, screened, 192),
        ]
        groups = [(role, self.choose(pool, BATCHES * rows)) for role, pool, rows in drawn]
        groups += [(loss.SUSPECT, hunted), (loss.SUSPECT, recalled)]
        roles = [torch.full([len(group) // BATCHES], role) for role, group in groups]
        batches = [
            group.view(BATCHES, len(group) // BATCHES, hunted.shape[1]) for _, group in groups
        ]
        return torch.cat(batches, 1), torch.cat(roles)

    def _hunt(self, conditions: Conditions, count: int) -> Tensor:
        """Moves the particles, and returns the worst of them."""
        before = self.particles

        def cap(s: Tensor, h: Tensor) -> Tensor:
            return self.caps.where(h + loss.margin(s, before[:, -1]) / 2 < 0, -torch.inf)

        self.particles, s, h = climb(
            self.terrain, conditions, before, self.velocity, cap, self.strides
        )
        self.strides *= 0.04 ** (1 / (_LIFE * BATCHES))
        score, order = _score(s, h, before).topk(count)
        found = before[order[:8]][score[:8] > 0.1]
        self.counterexamples = torch.cat([self.counterexamples, found])[-_MEMORY:]
        return before[order]

    def _screen(self, conditions: Conditions, lowest: Tensor, turn: int) -> Tensor:
        """Scores fresh probes, restarts the oldest particles from them, and returns the worst."""
        pools = [
            (self.converging, 512),
            (self.paths, 512),
            (interior(lowest[:, :-1]), 128),
            (self.equilibria, 48),
            (self.counterexamples, 80),
        ]
        drawn = torch.cat([self.choose(*pool) for pool in pools])
        inner, faces = self.terrain.explore(drawn, 256, self.generator)
        inner = torch.cat([inner, self.choose(self.near, 64)])
        probes = torch.cat([inner, faces, lowest[lowest[:, -1] >= 0]])
        s, h = conditions(probes)
        score = _score(s, h, probes)

        old = torch.arange(turn % _LIFE, _PARTICLES, _LIFE)
        noisy = score + 0.3 * torch.randn(len(score), generator=self.generator)
        luck = torch.rand(len(s), generator=self.generator) - (s - loss.TOP).relu().nan_to_num(9)
        ranked = [
            noisy[len(inner) :].argsort(descending=True)[: len(old) // 5] + len(inner),
            luck[: len(inner)].topk(2 * len(old) // 5).indices,
            noisy[: len(inner)].topk(len(old)).indices,
        ]
        picks = torch.cat(ranked)[: len(old)]
        draw = torch.rand(3, len(old), generator=self.generator)
        caps = loss.TOP - 0.1 + (1 - draw[0]).log() * draw[0]
        self.particles[old], self.velocity[old] = probes[picks], 0
        # Half keep to the depth at which they start, or all would drift out to the region's edge.
        self.caps[old] = caps.minimum(s[picks] + 0.2).where(draw[1] < 0.5, caps)
        self.strides[old, 0] = 0.3 * 0.25 ** draw[2].double()
        return probes[score.topk(384).indices]


def _score(s: Tensor, h: Tensor, probes: Tensor) -> Tensor:
    """A violation's severity; or, below zero, how far the probe is from being one."""
    face = probes[:, -1].to(s)
    slack = h + loss.margin(s, face)
    return (loss.severity(s, slack, face) + slack.minimum(loss.TOP - s).clamp(max=0)).nan_to_num(-9)
