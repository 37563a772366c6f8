"""Makes a System from functions, and refuses any that has no region to find."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from so_lyap import lie
from so_lyap.errors import InputError
from so_lyap.graph import Graph, trace
from so_lyap.systems.domain import Domain
from so_lyap.systems.linearisation import jacobian
from so_lyap.systems.system import System

type Function = Callable[[Tensor, Tensor], Tensor]

MAX_N = 10
MAX_STATES = 64
MAX_STIFFNESS = 1e5
#: How far the equilibrium may lie from the stated target, as a share of the limits.
TOLERANCE = 1e-6


def define(
    name: str,
    n: int,
    f: Function,
    bounds: Sequence[Sequence[float]],
    *,
    target_rotvec: Sequence[float] | None = None,
    target_x: Sequence[float] | None = None,
    angle_limits: Sequence[float] | None = None,
    constraint: Function | None = None,
    half_turn_limit: bool = False,
    seek_target: bool = False,
) -> System:
    """`seek_target` takes the target as a first guess at the equilibrium."""
    m = check_n(n)
    box = tuple(_interval(f"system.bounds[{k}]", pair) for k, pair in enumerate(bounds))
    if not m <= len(box) <= MAX_STATES:
        raise InputError(
            f"system.bounds has {len(box)} entries. Give a [low, high] for each of the {m} rates "
            f"of SO({n}), then one for each extra state, {MAX_STATES} at most in all."
        )
    if angle_limits is not None and n != 2:
        raise InputError("system.angle_limits is for n = 2. Use system.constraint for other n.")
    examples = _examples(n, box)
    system = System(
        name=name,
        n=n,
        dynamics=_traced("system.dynamics", f, examples, len(box)),
        bounds=box,
        target_rotvec=_vector("system.target_rotvec", target_rotvec, m),
        target_x=_target_x(target_x, m, len(box)),
        state_names=tuple(_names(n, len(box))),
        angle_limits=None if angle_limits is None else _arc(angle_limits),
        constraint=constraint and _traced("system.constraint", constraint, examples),
        half_turn_limit=half_turn_limit,
    )
    _check_target_is_allowed(system)
    _check_finite(system)
    system = _settled(system, seek_target)
    _check_target_is_allowed(system)
    _check_stable(system)
    return system


def check_n(n: int) -> int:
    """The number of rates."""
    if not 2 <= n <= MAX_N:
        raise InputError(f"system.n is {n}. Choose it from 2 to {MAX_N}.")
    return lie.dimension(n)


def _show(values: Tensor) -> str:
    return "[" + ", ".join(f"{value:.6g}" for value in values.flatten().tolist()) + "]"


def _names(n: int, d: int) -> list[str]:
    return ["wx", "wy", "wz"] * (n == 3) + [f"x{k + 1}" for k in range(3 * (n == 3), d)]


def _vector(key: str, values: Sequence[float] | None, size: int) -> tuple[float, ...]:
    if values is None:
        return (0.0,) * size
    if len(values) != size or not all(map(math.isfinite, values)):
        raise InputError(f"{key} is {list(values)}. Give {size} finite numbers.")
    return tuple(map(float, values))


def _interval(key: str, pair: Sequence[float]) -> tuple[float, float]:
    low, high = _vector(key, pair, 2)
    if not low < high:
        raise InputError(f"{key} is {list(pair)}, which is empty. Give [low, high], low < high.")
    return low, high


def _arc(pair: Sequence[float]) -> tuple[float, float]:
    low, high = _interval("system.angle_limits", pair)
    if high - low > math.tau:
        raise InputError(
            f"system.angle_limits is {list(pair)}, more than a full turn. Give it in radians, "
            "or leave it out to allow every angle."
        )
    return low, high


def _target_x(values: Sequence[float] | None, m: int, d: int) -> tuple[float, ...]:
    if values is None or len(values) != d:
        return (0.0,) * m + _vector("system.target_x (the extra states)", values, d - m)
    if any(values[:m]):
        raise InputError(
            f"system.target_x is {list(values)}, but a body that holds an attitude has zero "
            f"rates. Make its first {m} entries 0."
        )
    return _vector("system.target_x", values, d)


def _examples(n: int, box: Sequence[tuple[float, float]]) -> tuple[Tensor, Tensor]:
    generator = torch.Generator().manual_seed(0)
    low, high = torch.tensor(box, dtype=torch.float64).T
    share = torch.rand(257, len(box), generator=generator, dtype=torch.float64)
    return lie.sample_haar(257, n, generator), low + share * (high - low)


def _traced(key: str, function: Function, examples: Sequence[Tensor], d: int = 0) -> Graph:
    shapes = []

    def watched(R: Tensor, x: Tensor) -> Tensor:
        result = function(R, x)
        shapes.append(getattr(result, "shape", ()))
        return result

    try:
        graph = trace(watched, *examples)
    except InputError as error:
        raise InputError(f"{key} was refused: {error}") from error
    if d and shapes[0][1:] != (d,):
        found = ", ".join(map(str, ("batch", *shapes[0][1:])))
        raise InputError(
            f"{key} returned shape ({found}). Return ẋ with shape (batch, {d}): one column for "
            "each entry of system.bounds."
        )
    return graph


def _check_target_is_allowed(system: System) -> None:
    for name, x, (low, high) in zip(
        system.state_names, system.target_x, system.bounds, strict=True
    ):
        if not low < x < high:
            raise InputError(
                f"system.bounds excludes the target: {name} = {x:g} is not strictly inside "
                f"[{low:g}, {high:g}]. Widen the limits, or set system.target_x."
            )
    domain = Domain(system)
    if domain.arc and not domain.arc[0] < 0 < domain.arc[1]:
        raise InputError(
            f"system.angle_limits excludes the target angle {system.target_rotvec[0]:g}. "
            "Widen the limits, or set system.target_rotvec."
        )
    worst = domain.limit_values(domain.target[None]).max()
    if not worst < 0:
        raise InputError(
            f"system.constraint excludes the target: g = {worst:.6g} there. "
            "Write g so that it is negative where the body may be."
        )


def _check_finite(system: System) -> None:
    domain = Domain(system)
    z = torch.cat([domain.target[None], domain.sample(4096, torch.Generator().manual_seed(0))])
    limits = domain.limit_values(z)
    faults = {
        "system.constraint": limits.isnan().any(1),
        "system.dynamics": ~domain.velocity(z).isfinite().all(1) & (limits <= 0).all(1),
    }
    for key, fault in faults.items():
        if fault.any():
            R, x = domain.decode(z[fault][:1])
            raise InputError(
                f"{key} returns NaN or infinity at rotation vector {_show(lie.log(R))}, "
                f"x = {_show(x)}. Guard its divisions and roots, or narrow the limits."
            )


def _settled(system: System, seek: bool) -> System:
    """The system with its target moved onto the equilibrium, by Newton's method."""
    stated = system
    for _ in range(100):
        domain = Domain(system)
        velocity = domain.velocity(domain.target[None])[0] / domain.scale
        if not velocity.any():
            return system
        step = -torch.linalg.solve_ex(jacobian(domain, domain.target[None])[0], velocity).result
        size = step.abs().max().item()
        if size < 1e-14:
            return system
        if not size < (math.inf if seek else TOLERANCE):
            break
        omega, shift = (step * domain.scale * min(1, 0.2 / size)).split([system.m, system.d])
        x = domain.target[domain.cover.size :] + shift
        turn = system.target_rotvec
        if omega.abs().max() > 1e-15:
            turned = lie.log(system.target_R @ lie.exp(omega))
            turn = (turn[0] + omega.item(),) if system.n == 2 else tuple(turned.tolist())
        x[: system.m] = 0
        system = replace(system, target_rotvec=turn, target_x=tuple(x.tolist()))
        if size < 1e-11:
            return system
    f = stated.f(stated.target_R, torch.tensor(stated.target_x, dtype=torch.float64))
    fix = (
        "No equilibrium lies near it either. Lower the bias, or raise the gains or the limits."
        if seek
        else "Set system.target_rotvec and system.target_x to where the body settles."
    )
    raise InputError(f"the target is not an equilibrium: f = {_show(f)} there. {fix}")


def _check_stable(system: System) -> None:
    domain = Domain(system)
    A, finer = (jacobian(domain, domain.target[None], step)[0] for step in (1e-6, 1e-7))
    if not finer.norm() < 3 * A.norm():
        raise InputError(
            "f jumps, or has no finite slope, at the target. Smooth it there: "
            "write tanh(v / width) in place of sign(v), for example."
        )
    eigenvalues = torch.linalg.eigvals(A)
    slowest, fastest = -eigenvalues.real.max().item(), eigenvalues.abs().max().item()
    ordered = sorted(eigenvalues.tolist(), key=lambda value: -value.real)
    shown = ", ".join(f"{value:.4g}" if value.imag else f"{value.real:.4g}" for value in ordered)
    # A damping that vanishes at the target, like −x³ or −x|x|, shrinks with the step.
    if (
        not -torch.linalg.eigvals(finer).real.max() > max(slowest / 2, 1e-9 * fastest)
        or slowest <= 0
    ):
        raise InputError(
            f"the target is not exponentially stable: its linearisation has eigenvalues {shown}. "
            "Each needs a negative real part, so check the signs and sizes of the gains."
        )
    if fastest > MAX_STIFFNESS * slowest:
        raise InputError(
            f"the fastest mode is over {MAX_STIFFNESS:,.0f} times as fast as the slowest decays: "
            f"the eigenvalues are {shown}. Add damping, or leave the fastest states out."
        )
