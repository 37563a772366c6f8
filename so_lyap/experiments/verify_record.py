"""What `verify` has achieved for a run, and its upkeep in the run's folder."""

import json
import math
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Any, Literal

import torch
from torch import Tensor

from so_lyap import lie
from so_lyap.context import Context
from so_lyap.errors import InputError
from so_lyap.proof import Ascent, Obstacle, Prover, restore, snapshot
from so_lyap.region import Lyapunov, Sublevels
from so_lyap.roa.audit import describe_violation
from so_lyap.roa.examples import collect
from so_lyap.roa.falsifier import Falsifier
from so_lyap.roa.rest import rest_angle
from so_lyap.roa.survey import Survey
from so_lyap.roa.volume import take_census
from so_lyap.runs.proof import PROGRESS, PROOF, hashes, load_proof, save_proof
from so_lyap.runs.roa import RoaRun, lyapunov_from_json, lyapunov_to_json
from so_lyap.systems import Domain
lazy from so_lyap.experiments.roa import redraw
lazy from so_lyap.proof.core.gpu import Gpu

#: The run's own V, its quadratic baseline, or a small V trained for the proof.
type Role = Literal["tested", "quadratic", "own"]

_SAMPLES = 20_000
_MARGIN = 0.95  # of V at a violation, for the tested level


@dataclass(frozen=True)
class Attempt:
    """The proof of one V, finished or not."""

    ascent: Ascent
    role: Role
    cap: float
    #: The seconds of proving that this V was trained for.
    planned: float
    #: V at a sample of the allowed states, rising, and the coverage just above each value.
    values: Tensor
    shares: Tensor

    def coverage(self, level: float | None) -> float:
        below = int(torch.searchsorted(self.values, level or 0.0))
        return min(self.shares[below - 1].item(), 1.0) if below else 0.0


class Record:
    def __init__(self, run: RoaRun, context: Context, threads: int) -> None:
        self.run, self.context, self.threads = run, context, threads
        # torch calls AMD's GPUs cuda too.
        self.gpu = Gpu(context.device) if context.device != "cpu" and torch.version.cuda else None
        self.survey = Survey(run.system)
        self._census = take_census(self.survey, _SAMPLES, context.generator("census 0"))
        #: The V and the level of the largest proved region, and its coverage.
        self.best = load_proof(run.folder, run.system, run.lyapunov)
        self.coverage = self._volume(*self.best)["coverage"] if self.best else 0.0
        self.voided = self.best is None and run.folder.has(PROOF)
        #: How many networks have been trained for this run's proof.
        self.trained = 0
        self.obstacles: list[tuple[float, ...]] = []
        #: The tested level before a violation lowered it, and that violation.
        self.lowered: tuple[float, dict[str, Any]] | None = None
        self.interrupted = False
        self._details = run.folder.read(PROOF, dict) if self.best else {}
        self.attempt: Attempt | None = None
        with suppress(InputError):  # without its progress, a proof still stands
            self.attempt = run.folder.read(PROGRESS, self._resume)

    def begin(
        self, V: Lyapunov, role: Role, cap: float | None = None, planned: float = 0
    ) -> Attempt:
        values, shares = self._ranked(V)
        cap = cap or 2 * values[values.isfinite()].max().item()
        rival = self._matching(values, shares) if role == "own" and self.best else 0
        prover = Prover(self.run.system, V, self.gpu)
        ascent = Ascent(prover, cap, self.threads, values[0].item() / 100, rival)
        self.trained += role == "own"
        return Attempt(ascent, role, cap, planned, values, shares)

    def level_to_match(self, V: Lyapunov) -> float:
        """The level past which V's region would be the largest proved."""
        return self._matching(*self._ranked(V))

    def _matching(self, values: Tensor, shares: Tensor) -> float:
        return values[min(int((shares <= self.coverage + 1e-9).sum()), len(values) - 1)].item()

    def save(self) -> None:
        """Stores the attempt's level if its region is the largest so far, and then its state."""
        if (attempt := self.attempt) is None:
            return
        run, prover = self.run, attempt.ascent.prover
        V, level = prover.lyapunov, prover.proved_level
        level = level and min(level, attempt.cap)
        same = self.best and self._subject(self.best[0]) == self._subject(V)
        if level and prover.core:
            coverage = attempt.coverage(level)
            if not self.best or (level >= self.best[1] if same else coverage > self.coverage):
                self._details = {
                    "function": attempt.role,
                    "epsilon": prover.core.epsilon,
                    "cells": prover.cells,
                    "seconds": round(attempt.ascent.seconds, 1),
                    "stopped_by": self.stop(attempt),
                    "obstacle": prover.obstacle and self.describe(prover.obstacle),
                }
                save_proof(run.folder, run.system, run.lyapunov, V, level, self._details)
                self.best, self.coverage = (V, level), coverage
                self._publish()
        stored = json.dumps(lyapunov_to_json(V))
        plan = attempt.role, attempt.cap, attempt.planned, self.trained
        state = snapshot(attempt.ascent, self._subject(V))
        run.folder.write(PROGRESS, {"lyapunov": stored, "plan": plan, "state": state})

    def conclude(self, attempt: Attempt) -> None:
        """Saves the attempt, and tests the run's own V where this one failed."""
        self.save()
        obstacle, level = attempt.ascent.prover.obstacle, self.run.result["level"]
        if obstacle is None or obstacle.state in self.obstacles:
            return
        self.obstacles.append(obstacle.state)
        if attempt.role == "tested":
            if obstacle.violation and 0 < obstacle.value < level:
                self._lower_tested_level(obstacle.value, self.describe(obstacle))
        elif level and attempt.ascent.finished:
            self._test_near(torch.tensor([obstacle.state], dtype=torch.float64), level)

    def _test_near(self, z: Tensor, level: float) -> None:
        tested = Sublevels(self.run.system, self.run.lyapunov)
        domain, generator = tested.domain, self.context.generator("examples")
        if not tested.value(z) < 1.5 * level:
            return
        examples = collect(self.survey, domain, 256, generator)
        falsifier = Falsifier(tested, self.survey, examples, self.context)
        sheets = torch.cat([z, domain.mirror(z)]) if domain.cover.sheets == 2 else z
        for state in sheets[domain.allows(sheets)]:
            probe, log_value = falsifier.search_near(state, level)
            if log_value < math.log(self.run.result["level"]):
                value = math.exp(log_value)
                self._lower_tested_level(value, describe_violation(domain, probe, value))

    def close(self) -> None:
        self.save()
        self._publish()
        if self.best:
            sublevels = Sublevels(self.run.system, self.best[0])
            angle = rest_angle(sublevels, self.best[1], self.context.generator("rest"))
            self._update(proved_rest_angle=angle)
        redraw(self.run.folder)

    @property
    def details(self) -> dict[str, Any]:
        """What proof.json says of the best proof."""
        return self._details

    def stop(self, attempt: Attempt) -> str:
        """Why the attempt's level is no higher."""
        ascent = attempt.ascent
        if ascent.prover.core is None:
            return "target"
        if not ascent.finished:
            return "interrupt" if self.interrupted else "time"
        obstacle = ascent.prover.obstacle
        if obstacle is None or obstacle.value * 0.99 > attempt.cap:
            return "cap"
        return "violation" if obstacle.violation else "undecided"

    def describe(self, obstacle: Obstacle) -> dict[str, Any]:
        state = torch.tensor([obstacle.state], dtype=torch.float64)
        R, x = Domain(self.run.system).decode(state)
        place = {"value": obstacle.value, "rotvec": lie.log(R)[0].tolist(), "x": x[0].tolist()}
        return {"cause": obstacle.cause} | place

    def _lower_tested_level(self, value: float, violation: dict[str, Any]) -> None:
        run, level = self.run, _MARGIN * value
        if self.best and self._subject(self.best[0]) == self._subject(run.lyapunov):
            level = max(level, self.best[1])
        self.lowered = (self.lowered or (run.result["level"],))[0], violation
        angle = rest_angle(
            Sublevels(run.system, run.lyapunov), level, self.context.generator("rest")
        )
        volume = self._volume(run.lyapunov, level)
        self._update(level=level, violation=violation, rest_angle=angle, **volume)

    def _publish(self) -> None:
        """Brings result.json in line with proof.json."""
        keys = ("proved_level", "proved_coverage", "proved_volume_fraction", "proved_rest_angle")
        changes: dict[str, Any] = dict.fromkeys(keys)
        changes["guarantee"] = "tested" if self.run.result["level"] else "none"
        if self.best:
            true = self._census.weights[self._census.converged].sum().item()
            figures = self.best[1], self.coverage, self.coverage * true
            changes |= dict(zip(keys, figures, strict=False)) | {"guarantee": "proved"}
        self._update(**changes)

    def _update(self, **changes: Any) -> None:
        self.run.folder.update_result(**changes)
        self.run.result |= changes

    def _resume(self, stored: dict[str, Any]) -> Attempt:
        V = lyapunov_from_json(json.loads(stored["lyapunov"]), self.run.system)
        role, cap, planned, trained = stored["plan"]
        if role == "tested":
            V = self.run.lyapunov
        attempt = self.begin(V, role, cap, planned)
        restore(attempt.ascent, self._subject(V), stored["state"])
        self.trained = int(trained)
        return attempt

    def _subject(self, V: Lyapunov) -> str:
        return "".join(hashes(self.run.system, V, V).values())

    def _ranked(self, V: Lyapunov) -> tuple[Tensor, Tensor]:
        sublevels, census = Sublevels(self.run.system, V), self._census
        z, weights = census.z[census.converged], census.weights[census.converged]
        allowed = sublevels.domain.allows(sublevels.domain.fold(z))
        values, order = (
            sublevels.value(z).where(allowed, math.inf).nan_to_num(math.inf, math.inf).sort()
        )
        return values, weights[order].cumsum(0) / weights.sum()

    def _volume(self, V: Lyapunov, level: float) -> dict[str, Any]:
        inside = Sublevels(self.run.system, V).contains(self._census.z, level)
        return asdict(self._census.volume(inside))
