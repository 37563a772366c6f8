"""Where a system's true region lies, from simulation alone."""

import math
from functools import cached_property

import torch
from torch import Tensor

from so_lyap import lie
from so_lyap.systems import Domain, Simulator, System

_PILOT = 4096
_UNIFORM_SHARE = 0.1  # of a focused sample; it bounds every weight by 10


class Survey:
    """Draws states so that a fair share converge, however small the true region is.

    It is fixed by the system alone. Where few uniform states converge, most draws come from a
    Gaussian fitted to the region, and their weights undo that bias.
    """

    def __init__(self, system: System) -> None:
        self.domain = Domain(system)
        self.simulator = Simulator(self.domain)
        self._focus: torch.distributions.MultivariateNormal | None = None
        generator = torch.Generator().manual_seed(0)
        count = self.affordable(_PILOT)
        z, weights = self.draw(count, generator)
        converged = self.simulator.run(z).converged
        if converged.sum() < 0.03 * count:
            z = self.domain.sample_scales(count, generator, 1e-5)
            converged = self.simulator.run(z).converged
            weights = torch.ones(count, dtype=z.dtype)
            for _ in range(10):
                self._focus = self._fit(z[converged], weights[converged])
                z, weights = self.draw(count, generator)
                converged = self.simulator.run(z).converged
        shares = weights[converged] / weights[converged].sum()
        #: The size of the true region along each coordinate of an offset.
        self.spread = (shares @ self.offsets(z[converged]) ** 2).sqrt()
        ratio = self.domain.scale / self.spread
        #: The flow's matrix at the target, in units of the spread.
        self.linearisation = ratio[:, None] * self.simulator.A / ratio
        #: The share of draws that converge.
        self.success = converged.sum().item() / count

    def affordable(self, count: int) -> int:
        """`count`, or fewer where each state is slow to simulate."""
        cost = self.simulator.mean_steps * (len(self.domain.field.nodes) + 2 * self.domain.size)
        return max(min(count, 512), min(count, int(count * 25_000 / cost)))

    def draw(self, count: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        """The allowed states among `count` draws, with weights.

        A set's share of the allowed states is the sum of its members' weights.
        """
        domain = self.domain
        if self._focus is None:
            z = domain.sample(count, generator)
            z = z[domain.allows(z)]
            return z, z.new_full([len(z)], 1 / max(len(z), 1))
        uniform = round(_UNIFORM_SHARE * count)
        noise = torch.randn(count - uniform, domain.dimension, generator=generator).double()
        offsets = (self._focus.mean + noise @ self._focus.scale_tril.T) * domain.scale
        offsets = offsets[_angles(offsets[:, : domain.system.m])[:, -1] < math.pi]
        z = torch.cat([domain.sample(uniform, generator), domain.at(offsets)])
        z = z[domain.allows(z)]
        density = uniform + (count - uniform) * self._relative_density(self.offsets(z))
        return z, 1 / (density * self._allowed_share)

    def offsets(self, z: Tensor) -> Tensor:
        R, x = self.domain.decode(z)
        omega = lie.log(self.domain.system.target_R.T @ R)
        return torch.cat([omega, x - self.domain.target[self.domain.cover.size :]], 1)

    def _fit(self, z: Tensor, weights: Tensor) -> torch.distributions.MultivariateNormal:
        points = self.offsets(z) / self.domain.scale
        shares = weights.sqrt() / weights.sqrt().sum()  # tempered, so that no one draw decides
        mean = shares @ points
        covariance = 1.6 * (points - mean).T * shares @ (points - mean)
        return torch.distributions.MultivariateNormal(
            mean, covariance + covariance.diag().diag() / 20
        )

    def _relative_density(self, offsets: Tensor) -> Tensor:
        """The Gaussian's density over that of `Domain.sample`."""
        assert self._focus is not None
        domain, n = self.domain, self.domain.system.n
        angles = _angles(offsets[:, : domain.system.m])
        j, k = torch.triu_indices(n, n, 1)
        haar = torch.sinc((angles[:, j] + angles[:, k]) / math.tau).prod(1)  # det dExp
        # SO(n) has the volume of the spheres S¹, ..., Sⁿ⁻¹ together.
        group = math.prod(2 * math.pi ** (k / 2) / math.gamma(k / 2) for k in range(2, n + 1))
        attitudes = domain.arc[1] - domain.arc[0] if domain.arc else group
        volume = attitudes * 2**domain.system.d / domain.scale[: domain.system.m].prod()
        density: Tensor = self._focus.log_prob(offsets / domain.scale).exp() * volume / haar
        return density

    @cached_property
    def _allowed_share(self) -> float:
        generator = torch.Generator().manual_seed(0)
        found = sum(
            self.domain.allows(self.domain.sample(2**15, generator)).sum() for _ in range(8)
        )
        return max(int(found), 1) / 2**18


def _angles(omega: Tensor) -> Tensor:
    """The eigenvalues of i·hat(omega), rising."""
    angles: Tensor = torch.linalg.eigvalsh(1j * lie.hat(omega))
    return angles
