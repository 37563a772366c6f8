"""Hunts for a network's violations while it learns, and deals the batches that it learns from."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from so_lyap.graph import Network
from so_lyap.roa.candidate import Candidate
from so_lyap.roa.conditions import interior
from so_lyap.roa.examples import Examples, choose
from so_lyap.roa.loss import CONVERGING, FAILING, HUNTED, SCREENED, H, slack
from so_lyap.roa.swarm import Conditions, Terrain, climb


class Adversary:
    def __init__(self, candidate: Candidate, examples: Examples, generator: torch.Generator) -> None:
        self.candidate, self.generator = candidate, generator
        self.terrain = Terrain(candidate.domain, candidate.survey.spread)
        self.converging = interior(examples.converging)
        self.paths = interior(examples.converging_paths)
        self.failing = interior(torch.cat([examples.failing, examples.failing_paths]))
        self.equilibria = interior(examples.equilibria)
        self.particles = choose(self.converging, H["particles"], generator)
        self.velocity = self.particles.new_zeros(len(self.particles), candidate.domain.dimension)
        self.caps = torch.zeros(len(self.particles))
        self.strides = self.particles.new_zeros(len(self.particles), 1)
        self.counterexamples = self.particles[:1]

    def deal(self, network: Network, turn: int, count: int) -> tuple[Tensor, Tensor]:
        """`count` batches of probes, and the role of each row."""
        conditions = partial(self.candidate.conditions, network)
        generator = self.generator
        with torch.no_grad():
            negatives = self._lowest_failures(conditions)
            screened = self._screen(conditions, negatives, turn)
        hunted = [self._attack(conditions) for _ in range(H["adv"])][-count:]
        recalled = choose(self.counterexamples, count * H["cex"], generator)
        sizes = H["jit"] * 2 * torch.rand(len(recalled), 1, generator=generator) ** 2
        groups = [
            (CONVERGING, choose(self.converging, count * H["pos"], generator)),
            (FAILING, choose(negatives, count * (H["neg"] - 8), generator)),
            (FAILING, choose(self.equilibria, count * 8, generator)),
            (SCREENED, choose(screened, count * H["path"], generator)),
            (HUNTED, torch.cat(hunted)),
            (HUNTED, self.terrain.jitter(recalled, sizes, generator)),
        ]
        probes = torch.cat([group.unflatten(0, (count, len(group) // count)) for _, group in groups], 1)
        return probes, torch.cat([torch.full([len(group) // count], role) for role, group in groups])

    def _attack(self, conditions: Conditions) -> Tensor:
        """Moves the particles, and returns the worst of them."""
        before = self.particles

        def cap(s: Tensor, h: Tensor) -> Tensor:
            # Once the descent is the larger fault, the way to a worse violation is down.
            return self.caps.minimum(H["top"] - slack(s, h, before[:, -1]).relu())

        self.particles, s, h = climb(self.terrain, conditions, before, self.velocity, cap, self.strides)
        self.strides *= H["shrink"] ** (1 / (H["life"] * H["adv"]))
        score, order = _fault(s, h, before).topk(H["worst"])
        found = before[order[:8]][score[:8] > H["cexmin"]]
        self.counterexamples = torch.cat([self.counterexamples, found])[-H["memory"] :]
        return before[order]

    def _lowest_failures(self, conditions: Conditions) -> Tensor:
        failing = choose(self.failing, H["negcand"], self.generator)
        return failing[conditions(failing)[0].argsort()[: H["hardneg"]]]

    def _screen(self, conditions: Conditions, negatives: Tensor, turn: int) -> Tensor:
        """Scores fresh states, restarts the oldest particles from the worst, and returns those."""
        terrain, generator = self.terrain, self.generator
        pools = (self.converging, self.paths, negatives, self.equilibria, self.counterexamples)
        counts = (int(H["cand"] * k) for k in H["mix"])
        inner = torch.cat(list(map(partial(choose, generator=generator), pools, counts)))
        inner = terrain.jitter(inner, H["sj"] * torch.rand(len(inner), 1, generator=generator) ** 2, generator)
        faces = terrain.on_faces(choose(inner[:, :-1], H["cand"] // 2, generator), generator)
        probes = torch.cat([inner, faces])
        score = _fault(*conditions(probes), probes)
        worst = probes[score.topk(H["keep"]).indices]

        old = torch.arange(turn % H["life"], len(self.particles), H["life"])
        score += H["luck"] * torch.randn(len(score), generator=generator)
        on_faces = min(int(len(old) * H["faceshare"]), len(faces))
        self.particles[old] = torch.cat(
            [
                inner[score[: len(inner)].topk(len(old) - on_faces).indices],
                faces[score[len(inner) :].topk(on_faces).indices],
            ]
        )
        draw = torch.rand(2, len(old), generator=generator)
        self.velocity[old] = 0
        self.caps[old] = H["top"] * 0.7 + (1 - draw[0]).log() * draw[0] * H["capdepth"]
        self.strides[old, 0] = H["stride"] * 0.25 ** draw[1].double()
        return worst


def _fault(s: Tensor, h: Tensor, probes: Tensor) -> Tensor:
    """Positive where the loss is; otherwise how far the probe is from that."""
    return torch.minimum(H["top"] - s, slack(s, h, probes[:, -1]).to(s)).nan_to_num(-9)
