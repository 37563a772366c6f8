"""The one test that every method's V goes through. It alone picks the level."""

import math
from dataclasses import asdict, dataclass
from functools import cache

import torch
from torch import Tensor

from so_lyap import lie
from so_lyap.context import Context
from so_lyap.region import Lyapunov, Sublevels
from so_lyap.roa.examples import collect
from so_lyap.roa.falsifier import Falsifier
from so_lyap.roa.method import require_positive
from so_lyap.roa.rest import rest_angle
from so_lyap.roa.survey import Survey
from so_lyap.roa.volume import Volume, take_census
from so_lyap.systems import Domain, System


@dataclass(frozen=True)
class Effort:
    #: The falsifier's starting states, and the gradient steps that each takes.
    starts: int = 30_000
    steps: int = 60
    #: How many of the confirming simulation's states should converge.
    samples: int = 20_000

    def __post_init__(self) -> None:
        require_positive("audit", self, "starts", "steps", "samples")


@dataclass(frozen=True)
class Audit(Volume):
    #: 0 if the region is empty.
    level: float
    #: In radians; see `rest_angle`.
    rest_angle: float
    #: The state that sets the level: its "cause", "value", "rotvec" and "x".
    violation: dict[str, object] | None
    why_empty: str | None
    #: How many states of the region were simulated; all of them converged.
    confirmed: int


class Evidence:
    """The simulations that an audit needs. Audits of several Vs for one system may share them."""

    def __init__(self, system: System, samples: int, context: Context) -> None:
        self.survey = survey = Survey(system)
        self.examples = cache(
            lambda cut: collect(survey, Domain(system, cut), samples, context.generator("starts"))
        )
        self.census = cache(
            lambda attempt: take_census(survey, samples, context.generator(f"census {attempt}"))
        )


def audit(
    system: System,
    lyapunov: Lyapunov,
    effort: Effort,
    context: Context,
    evidence: Evidence | None = None,
) -> Audit:
    evidence = evidence or Evidence(system, effort.samples, context)
    sublevels, survey = Sublevels(system, lyapunov), evidence.survey
    domain, generator = sublevels.domain, context.generator("audit")
    examples = evidence.examples(lyapunov.cut)
    near = domain.sample_scales(2048, generator, 1e-5)
    near = near[domain.allows(near)]
    level, violation, suspects = 0.0, None, near
    why_empty = _defect(sublevels, torch.cat([near, examples.converging[:4096]]))
    if not why_empty:
        findings = Falsifier(sublevels, survey, examples, context).search(
            effort.starts, effort.steps
        )
        # With no violation at all, the region is every allowed state.
        ceiling = 2 * sublevels.value(examples.converging).max().item()
        level = min(math.exp(min(findings.log_value - findings.doubt, 700)), ceiling)
        suspects = torch.cat([near, findings.suspects])
        if findings.probe is not None:
            violation = describe_violation(
                domain, findings.probe, math.exp(min(findings.log_value, 700))
            )

    for attempt in range(4):
        census = evidence.census(attempt)
        inside = sublevels.contains(census.z, level)
        extra = suspects[sublevels.contains(suspects, level)]
        lost = torch.cat(
            [census.z[inside & ~census.converged], extra[~survey.simulator.run(extra).converged]]
        )
        if not len(lost):
            break
        state, value = _lowest_on_paths(sublevels, survey, lost)
        violation = describe_violation(domain, torch.cat([state, state.new_tensor([-2])]), value)
        level = value / 2 if attempt < 2 else 0.0
        why_empty = None if level else "states inside it failed in simulation at every level tried"

    if level and sublevels.contains(near[domain.distance(near) > 1e-4], level).sum() == 0:
        level, why_empty = 0.0, "V fails to decrease right next to the target"
    return Audit(
        **asdict(census.volume(inside & (level > 0))),
        level=level,
        rest_angle=rest_angle(sublevels, level, generator),
        violation=violation,
        why_empty=why_empty,
        confirmed=int(inside.sum()) + len(extra) if level else 0,
    )


def _defect(sublevels: Sublevels, z: Tensor) -> str | None:
    V = sublevels.value(z)
    if V.isnan().any() or not V.isfinite().any():
        return "training diverged, so V is not finite"
    if not (V > 0).all() or not sublevels.value(sublevels.domain.target[None]) <= V.min() * 1e-3:
        return "V is not zero at the target and positive elsewhere"
    return None


def _lowest_on_paths(sublevels: Sublevels, survey: Survey, z: Tensor) -> tuple[Tensor, float]:
    """Every state along a failing trajectory fails too."""
    seen: list[Tensor] = []
    z = z[sublevels.value(z).argsort()[:64]]
    survey.simulator.run(z, lambda index, time, now: seen.append(now))
    path = torch.cat([z, *seen])
    path = path[sublevels.domain.allows(sublevels.domain.fold(path))]
    value, index = sublevels.value(path).min(0)
    return path[index], value.item()


def describe_violation(domain: Domain, probe: Tensor, value: float) -> dict[str, object]:
    R, x = domain.decode(probe[None, :-1])
    match int(probe[-1]):
        case -2:
            cause = "it fails in simulation"
        case -1:
            cause = "V does not decrease"
        case face:
            cause = f"the flow leaves through {domain.limit_names[face]}"
    return {"cause": cause, "value": value, "rotvec": lie.log(R)[0].tolist(), "x": x[0].tolist()}
