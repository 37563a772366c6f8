import subprocess
import sys

import pytest

from so_lyap.experiments import catalog
from so_lyap.experiments.single import checked

CUSTOM = {"system.dynamics": "my.py:f", "system.n": 2, "system.bounds": [[-1, 1]]}


def every_choice():
    for family in ("experiment", "reproduction"):
        for name in catalog.choices(family):
            kind, groups = catalog.outline(family, name)
            yield family, {family: name}
            for preset in catalog.choices(f"preset/{kind}"):
                methods = catalog.choices("method/roa") if name == "roa" else [None]
                for method in methods:
                    chosen = {"method": method} if method else {}
                    yield family, {family: name, "preset": preset} | chosen
            for group, (folder, _) in groups.items() if name in ("roa", "so3_resnet") else ():
                for choice in catalog.choices(folder):
                    yield (
                        family,
                        {family: name, group: choice} | (CUSTOM if choice == "custom" else {}),
                    )


@pytest.mark.parametrize(("family", "settings"), list(every_choice()), ids=str)
def test_every_choice_builds_and_sets_only_real_keys(family, settings):
    config, recipe = checked(family, settings)
    stored = config.normalised(recipe)
    assert stored.recipe() == recipe
    for group in config.names:
        assert config.values[group].keys() - {"name", "kind"} == vars(getattr(recipe, group)).keys()


@pytest.mark.parametrize(
    ("settings", "model", "dexp"),
    [
        ({}, "group", None),
        ({"model": "log"}, "log", "spectral"),
        ({"dexp": "block"}, "log", "block"),
        ({"dexp.terms": 6}, "log", "schedule"),
        ({"method": "paper"}, "log", "schedule"),
        ({"method": "paper", "dexp": "spectral"}, "log", "spectral"),
        ({"method": "quadratic"}, None, None),
    ],
)
def test_choices_imply_others(settings, model, dexp):
    names = checked("experiment", settings)[0].names
    assert (names.get("model"), names.get("dexp")) == (model, dexp)


def test_an_override_wins_over_the_preset():
    _, recipe = checked("experiment", {"preset": "quick", "method.steps": 7})
    assert recipe.method.steps == 7


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("+sistem=a", "Did you mean system?"),
        ("+steps=1", ".steps?"),
        ("system.kr=2", "Did you mean system.kR?"),
        ("+system=pendulum_s03", "Did you mean pendulum_so3?"),
        ("preset=quik", "Did you mean quick?"),
        ("method=quadratic model.widths=[8]", "model.widths has no effect"),
        ("model=group dexp=series", "dexp has no effect"),
        ("dexp=block dexp.terms=3", "dexp.terms has no effect"),
        ("experiment=so3_resnet system=pendulum_so3", "system has no effect"),
        ("method=paper model=group", "Log chart"),
        ("hydra/launcher=joblib", "Add -m"),
        ("seed=0,1", "a sweep needs -m"),
        ("system.kR=nan", "finite number"),
        ("system=custom", "system.dynamics is missing"),
        ("system=pendulum_so2 system.kx=-1", "eigenvalues"),
        ("pendulum_so3", "key=value"),
        ("-m method=default,quadratic model.widhts=[8]", "Did you mean model.widths?"),
        ("-m dexp=block,spectral dexp.terms=3 system=pendulum_so2", "no effect"),
    ],
)
def test_wrong_overrides_are_refused_before_any_folder_is_made(refusal, words, message):
    assert message in refusal(f"train {words}")


def test_help_and_size_limits_need_no_torch():
    script = """
import sys
from so_lyap.cli.main import main, top_parser
top_parser(whole=True).format_help()
for word in ("system.n=99", "model.widths=[8,100000]", "audit.samples=1e12"):
    assert main(["train", word]) == 2
assert main(["list"]) == 0
assert "torch" not in sys.modules
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("past the limit")) == (0, 3), done.stderr
