"""`experiment=roa`: train V, audit it, and set the best quadratic beside it."""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from so_lyap.context import Context
from so_lyap.errors import InputError
from so_lyap.experiments.jobs import CONFIG
from so_lyap.experiments.recipe import Choices, Recipe, Result
from so_lyap.experiments.roa_summary import closing_lines, percent
from so_lyap.region import Lyapunov
from so_lyap.roa import Dexp, Effort, Evidence, GroupModel, Method, Model, QuadraticMethod, audit
from so_lyap.runs.folder import MANIFEST, RunFolder
from so_lyap.runs.roa import (
    BASELINE,
    HISTORY,
    LYAPUNOV,
    SYSTEM,
    RoaRun,
    digests,
    lyapunov_from_json,
    lyapunov_to_json,
)
from so_lyap.systems import System
lazy from so_lyap.experiments.report import write_roa_report
lazy from so_lyap.experiments.slices import compute_slices
lazy from so_lyap.experiments.verify import require_verifiable, verify
lazy from so_lyap.plots.loss import draw_loss
lazy from so_lyap.plots.region import draw_region


class Specification(Protocol):
    def build(self, name: str) -> System: ...


@dataclass(frozen=True)
class Roa(Recipe):
    names: dict[str, str]
    system: Specification
    method: Method
    model: Model | None
    dexp: Dexp | None
    audit: Effort = field(default_factory=Effort)
    #: The quadratic that the report shows beside the result; null leaves it out.
    baseline: QuadraticMethod | None = field(default_factory=QuadraticMethod)
    verify: bool = False

    # Coverage would favour gains that shrink the true region.
    objective = "volume_fraction"

    @classmethod
    def choose(cls, choices: Choices, given: set[str]) -> Choices:
        if choices["method"] == "quadratic":
            return choices | {"model": None, "dexp": None}
        paper = choices["method"] == "paper"
        tuned = any(key.startswith("dexp.") for key in given)
        model = choices["model"]
        if "model" not in given and (paper or tuned or "dexp" in given):
            model = "log"
        dexp = choices["dexp"] or ("schedule" if paper or tuned else "spectral")
        return choices | {"model": model, "dexp": None if model == "group" else dexp}

    def ignored(self) -> dict[str, str]:
        ignored = {}
        if self.dexp and self.dexp.mode != "schedule":
            ignored["dexp.switch_at"] = f"dexp={self.dexp.mode} never switches"
            if self.dexp.mode != "series":
                ignored["dexp.terms"] = f"dexp={self.dexp.mode} has no series"
        if isinstance(self.method, QuadraticMethod):
            ignored["baseline"] = "method=quadratic is its own baseline"
        return ignored

    def prepare(self) -> dict[str, Any]:
        if self.names["method"] == "paper" and not (self.model and self.model.chart):
            raise InputError("method=paper is defined on the Log chart. Leave out model=group.")
        system = self.system.build(self.names["system"])
        if self.verify:
            require_verifiable(system, self.names["method"])
        return {SYSTEM: system.to_json()}

    def run(self, folder: RunFolder, context: Context) -> Result:
        system = folder.read(SYSTEM, System.from_json)
        model, dexp = self.model or GroupModel(), self.dexp or Dexp()
        if not folder.has(LYAPUNOV):
            trained = self.method.train(system, model, dexp, context)
            marks = {"switch_step": trained.switch_step, "claimed_level": trained.claimed_level}
            folder.write(HISTORY, marks | {"history": trained.history})
            spares = [[_text(V), hope] for V, hope in trained.spares]
            context.save("spares", {"spares": spares})
            folder.write(LYAPUNOV, lyapunov_to_json(trained.lyapunov))
        evidence = Evidence(system, self.audit.samples, context)
        test = partial(audited, system, effort=self.audit, context=context, evidence=evidence)

        def tested(V: Lyapunov) -> Result:
            """A checkpoint belongs to one V, so that no level is ever paired with another."""
            name = hashlib.sha256(_text(V).encode()).hexdigest()[:16]
            return once(context, name, lambda: test(V))

        # What is audited is what was stored.
        result = tested(folder.read(LYAPUNOV, lambda stored: lyapunov_from_json(stored, system)))
        for text, hope in (context.restore("spares") or {}).get("spares", []):
            if result["coverage"] < hope - 0.05:
                other = tested(lyapunov_from_json(spare := json.loads(text), system))
                if other["coverage"] > result["coverage"]:
                    folder.write(LYAPUNOV, spare)
                    result = other
        if self.baseline and "baseline" not in self.ignored() and not folder.has(BASELINE):
            apart = Context(context.seed, context.device, quiet=context.quiet)
            quadratic = self.baseline.train(system, model, dexp, apart).lyapunov
            figures = test(quadratic)
            folder.write(BASELINE, {"result": figures, "lyapunov": lyapunov_to_json(quadratic)})
        claimed = folder.read(HISTORY, lambda stored: stored["claimed_level"])
        return result | {"claimed_level": claimed, "digests": digests(folder)}

    def draw(self, folder: RunFolder, result: Result) -> None:
        redraw(folder, result)

    def follow_up(self, folder: RunFolder, context: Context) -> None:
        if self.verify:
            with folder.locked():
                if verify(folder, context).interrupted:
                    raise KeyboardInterrupt

    def summary(self, folder: RunFolder, result: Result) -> list[str]:
        return closing_lines(RoaRun(folder))


def _text(V: Lyapunov) -> str:
    return json.dumps(lyapunov_to_json(V))


def once(context: Context, name: str, work: Callable[[], Result]) -> Result:
    """The result of `work`, from a checkpoint if an earlier sitting got that far."""
    if (result := context.restore(name)) is None:
        context.save(name, result := work())
    return result


def audited(
    system: System, V: Lyapunov, effort: Effort, context: Context, evidence: Evidence | None = None
) -> Result:
    found = audit(system, V, effort, context, evidence)
    guarantee = "tested" if found.level else "none"
    return {"guarantee": guarantee, "level": found.level, "proved_level": None} | asdict(found)


def redraw(
    folder: RunFolder,
    result: Result | None = None,
    planes: Sequence[str] = (),
    at: Mapping[str, float] | None = None,
) -> None:
    """The figures and the report, from what the folder holds."""
    run = RoaRun(folder, result)
    draw_slices(run, folder.path / "roa.png", planes, at)
    history, switch = folder.read(HISTORY, lambda each: (each["history"], each["switch_step"]))
    draw_loss(history, folder.path / "loss.png", switch)
    write_roa_report(
        folder,
        run.region,
        run.result,
        command=folder.read(MANIFEST, lambda manifest: str(manifest["command"])),
        config=(folder.path / CONFIG).read_text(encoding="utf-8"),
        baseline=run.baseline,
    )


def draw_slices(
    run: RoaRun, path: Path, planes: Sequence[str], at: Mapping[str, float] | None
) -> None:
    finding = (
        f"the tested region holds {percent(run.result['coverage'])} of the states that recover"
    )
    caption = f"{run.system.name}: {finding if run.result['level'] else 'the region is empty'}."
    draw_region(compute_slices(run.region, planes, at), path, caption)
