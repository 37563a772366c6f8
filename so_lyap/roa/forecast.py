"""Features that tell the network where a state is heading.

The true region's edge is a cliff, which states a moment later have spread far apart. A network
that sees a rough forecast of them needs only a gentle slope, and so has far fewer violations.
"""

import numpy as np
import torch
from torch import Tensor

from so_lyap.graph import Scalar, Scalars
from so_lyap.graph.smoothing import smoothed
from so_lyap.roa.survey import Survey
from so_lyap.systems import Domain
from so_lyap.systems.linearisation import jacobian


def forecast(
    domain: Domain, survey: Survey, typical: Tensor, z: Scalars, stages: int
) -> list[Scalar]:
    """f now, then the state and f after each of `stages` pairs of midpoint steps.

    All use a smoothed f, since a kink in a feature would be a kink in V.
    """
    builder, field = z[0].builder, smoothed(domain.field, typical[:2048])
    speeds = torch.linalg.eigvals(jacobian(domain, typical[:256]).nan_to_num(0, 0, 0)).abs().amax(1)
    step = 0.9 / max(speeds.quantile(0.9).item(), survey.simulator.fastest)
    middle, width = ((domain.high + domain.low) / 2).numpy(), (domain.high - domain.low).numpy()

    def advanced(y: Scalars) -> Scalars:
        halfway = y + builder.inline(field, y) * (step / 2)
        a, x = domain.split(y + builder.inline(field, halfway) * step)
        # Held softly within twice the box, where the steps would be unstable.
        share = (x - middle) * (1 / width)
        x = middle + share * width / ((1 + share**4) ** 0.5) ** 0.5
        return np.r_[domain.cover.normalised(a) if domain.cover.sheets == 2 else a, x]

    features = [*domain.split(builder.inline(field, z))[1]]
    for _ in range(stages):
        z = advanced(advanced(z))
        a, x = domain.split(z)
        attitude = a if domain.cover.sheets == 2 else domain.cover.error(a)[0]
        features += [*attitude, *x, *domain.split(builder.inline(field, z))[1]]
    return features
