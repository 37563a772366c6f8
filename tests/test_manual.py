"""Runs each page's `sh` and `python` blocks in order, in an empty folder, on tiny budgets.

A block whose lead-in line names a file is that file's content.
"""

import re
from pathlib import Path

import pytest
from matplotlib.figure import Figure

from so_lyap.experiments import limits, roa
from so_lyap.experiments.registry import KINDS

DOCS = Path(__file__).parents[1] / "docs"
BLOCK = re.compile(r"([^\n]*)\n\n```(\w+)\n(.*?)```", re.DOTALL)
FILE = re.compile(r"`(\w+\.(?:py|yaml|csv))`")


@pytest.mark.parametrize("page", ["tutorial", "commands", "configuration", "python", "extending"])
def test_a_page_runs(page, cli, tiny, monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(KINDS, "method/roa", dict(KINDS["method/roa"]))
    if page != "commands":
        monkeypatch.setattr(roa, "draw_slices", lambda run, path, *_: Figure().savefig(path))
    blocks, names = BLOCK.findall((DOCS / f"{page}.md").read_text(encoding="utf-8")), {}
    assert blocks
    for lead, language, text in blocks:
        if language == "sh":
            for line in text.splitlines():
                command = re.sub(r"--time-limit \d+", "--time-limit 3", line.partition(" > ")[0])
                outcome = cli(command.removeprefix("so-lyap "))
                allowed = (0, 1) if " verify " in command else (0,)
                assert outcome.status in allowed, (line, outcome.err)
        elif file := FILE.search(lead):
            Path(file[1]).write_text(text, encoding="utf-8")
        elif language == "python":
            exec(text, names)


def test_the_stated_limits_are_the_enforced_ones():
    rows = re.findall(r"^\| `([\w.]+)` \| ([\d,]+) \|", (DOCS / "limits.md").read_text(), re.M)
    assert len(rows) > 5
    assert {key: int(most.replace(",", "")) for key, most in rows}.items() <= limits.MOST.items()
