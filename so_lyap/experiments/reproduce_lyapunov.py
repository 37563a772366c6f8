"""`reproduce lyapunov`: the paper's figure of V on SO(2) × R, by its recipe and by ours."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from so_lyap.context import Context
from so_lyap.errors import InputError
from so_lyap.experiments.recipe import Recipe, Result
from so_lyap.experiments.roa import Specification, audited, once
from so_lyap.region import Lyapunov, Region, Sublevels
from so_lyap.roa import Dexp, Effort, GroupModel, LogModel, Method, Model, PaperMethod
from so_lyap.roa.survey import Survey
from so_lyap.roa.volume import take_census
from so_lyap.runs.folder import RunFolder
from so_lyap.runs.roa import SYSTEM, lyapunov_from_json, lyapunov_to_json
from so_lyap.systems import System
lazy from so_lyap.experiments.slices import compute_slices
lazy from so_lyap.plots.loss import draw_loss
lazy from so_lyap.plots.region import draw_comparison

TITLES = {"paper": "The paper's recipe", "ours": "Our method"}
NOTE = "The paper does not give its example's dynamics, so this is {}."


@dataclass(frozen=True)
class LyapunovFigure(Recipe):
    names: dict[str, str]
    system: Specification
    #: Our method. The paper's has `paper` and `dexp`, and both have the same `widths`.
    method: Method
    dexp: Dexp
    paper: PaperMethod = field(default_factory=PaperMethod)
    widths: list[int] = field(default_factory=lambda: Model().widths)
    audit: Effort = field(default_factory=Effort)

    def prepare(self) -> dict[str, Any]:
        if isinstance(self.method, PaperMethod):
            raise InputError("The figure always has the paper's recipe. Leave out method=paper.")
        Model(self.widths)  # refuses widths that are not positive
        return {SYSTEM: self.system.build(self.names["system"]).to_json()}

    def run(self, folder: RunFolder, context: Context) -> Result:
        system = folder.read(SYSTEM, System.from_json)

        def learn(name: str, method: Method, model: Model) -> Result:
            trained = method.train(system, model, self.dexp, context)
            V, claim = trained.lyapunov, trained.claimed_level
            losses = {
                "history": trained.history,
                "switch_step": model.chart and trained.switch_step,
            }
            folder.write(f"{name}.json", losses | lyapunov_to_json(V))
            failing = claim and _failing_share(system, V, claim, self.audit.samples, context)
            found = audited(system, V, self.audit, context)
            return found | {"claimed_level": claim, "claimed_states_failing": failing}

        sides = {
            "paper": partial(learn, "paper", self.paper, LogModel(self.widths)),
            "ours": partial(learn, "ours", self.method, GroupModel(self.widths)),
        }
        return {name: once(context, f"{name} side", work) for name, work in sides.items()}

    def draw(self, folder: RunFolder, result: Result) -> None:
        system, panels = folder.read(SYSTEM, System.from_json), {}
        for name, title in TITLES.items():
            stored, found = folder.read(f"{name}.json"), result[name]
            region = Region(system, lyapunov_from_json(stored, system), found["level"])
            plane = replace(compute_slices(region)[0], claimed_level=found["claimed_level"])
            panels[f"{title}: {found['coverage']:.1%} of the true region"] = plane
            path = folder.path / f"loss_{name}.png"
            draw_loss(stored["history"], path, stored["switch_step"] or None)
        draw_comparison(panels, folder.path / "lyapunov.png", NOTE.format(system.name))

    def summary(self, folder: RunFolder, result: Result) -> list[str]:
        paper = result["paper"]
        return [
            NOTE.format(self.names["system"]),
            f"The paper's recipe claims V < {paper['claimed_level']:g}, and "
            f"{paper['claimed_states_failing']:.1%} of those states fail in simulation.",
            *(
                f"{title}, audited: level {result[name]['level']:.4g}, "
                f"coverage {result[name]['coverage']:.1%}."
                for name, title in TITLES.items()
            ),
        ]


def _failing_share(
    system: System, V: Lyapunov, level: float, count: int, context: Context
) -> float:
    census = take_census(Survey(system), count, context.generator("claim"))
    claimed = census.weights * Sublevels(system, V).contains(census.z, level)
    return (claimed[~census.converged].sum() / claimed.sum()).nan_to_num(0).item()
