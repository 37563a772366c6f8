"""What a sweep found: a table of its jobs, a figure, and the best setting."""

import csv
import io
import re
import shlex
import statistics
from collections import defaultdict
from typing import Any

from so_lyap.errors import InputError
from so_lyap.experiments.jobs import is_finished, stored_recipe
from so_lyap.experiments.launch import FAILURE
from so_lyap.runs.folder import RESULT, RunFolder
lazy from so_lyap.plots.sweep import draw_sweep

TABLE = "summary.csv"
FIGURE = "summary.png"
MOST_LISTED = 10


def summarise(sweep: RunFolder, entries: list[dict[str, Any]]) -> tuple[list[str], bool]:
    """Writes the table and the figure. Returns the closing lines, and whether every job is done."""
    rows = [_row(sweep, entry) for entry in entries]
    sweep.write(TABLE, _table(rows))
    done = [row for row in rows if row["status"] == "done"]
    failed = [row for row in rows if row["status"] != "done"]
    lines = [f"{len(done)} of {len(rows)} jobs are done."]
    for row in failed[:MOST_LISTED]:
        setting = _setting({key: row[key] for key in entries[0]["settings"]})
        lines.append(f"Job {row['job']} ({setting}) {row['status']}: {row['error']}")
    if any(row["status"] != "refused" for row in failed):
        lines.append(f"To try those again: so-lyap resume {shlex.quote(str(sweep.path))}")
    if done:
        lines += _best(sweep, done, [key for key in entries[0]["settings"] if key != "seed"])
    written = [name for name in (TABLE, FIGURE) if sweep.has(name)]
    return [*lines, f"Files: {sweep.path} ({', '.join(written)})"], not failed


def _row(sweep: RunFolder, entry: dict[str, Any]) -> dict[str, Any]:
    row = {"job": entry["folder"]} | entry["settings"]
    folder = RunFolder(sweep.path / entry["folder"])
    if entry["refused"]:
        return row | {"status": "refused", "error": entry["refused"]}
    if not is_finished(folder):
        noted = folder.has(FAILURE)
        reason = folder.read(FAILURE, bytes.decode) if noted else "It has no result yet."
        return row | {"status": "failed" if noted else "unfinished", "error": reason}
    try:
        result = folder.read(RESULT, dict)
    except InputError as error:
        return row | {"status": "failed", "error": str(error)}
    scalars = {key: value for key, value in result.items() if not isinstance(value, list | dict)}
    return row | {"status": "done"} | {key: scalars[key] for key in scalars if key not in row}


def _table(rows: list[dict[str, Any]]) -> str:
    columns = dict.fromkeys(key for row in rows for key in row if key not in ("format", "error"))
    writer = csv.DictWriter(text := io.StringIO(), [*columns, "error"], extrasaction="ignore")
    writer.writeheader()
    writer.writerows({key: _inert(value) for key, value in row.items()} for row in rows)
    return text.getvalue()


def _inert(value: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    risky = isinstance(value, str) and re.match(r"\s*[=+\-@]", value)
    return f"'{value}" if risky and not re.fullmatch(r"[-+\d.e]+", value) else value


def _setting(settings: dict[str, str]) -> str:
    return shlex.join(f"{key}={value}" for key, value in settings.items())


def _best(sweep: RunFolder, done: list[dict[str, Any]], keys: list[str]) -> list[str]:
    recipe, _ = stored_recipe(RunFolder(sweep.path / done[0]["job"]))
    objective = recipe.objective
    jobs = defaultdict(list)
    for row in done:
        if row.get(objective) is not None:
            jobs[tuple(row[key] for key in keys)].append(row)
    scores = {setting: [row[objective] for row in rows] for setting, rows in jobs.items()}
    if not scores:
        return [f"No setting is best: no job has a {objective}."]
    sign = 1 if recipe.maximise else -1
    best = max(scores, key=lambda setting: sign * statistics.fmean(scores[setting]))
    with sweep.writing(FIGURE) as path:
        draw_sweep(path, keys, scores, objective, best, loss=not recipe.maximise)
    if recipe.maximise and not any(scores[best]):
        return [f"No setting is best: {objective} is 0 in every job."]
    values = scores[best]
    spread = f", from {min(values):.4g} to {max(values):.4g} over {len(values)} seeds"
    top = max(jobs[best], key=lambda row: sign * row[objective])
    name = _setting(dict(zip(keys, best, strict=True))) or "the only setting"
    return [
        f"Best: {name}, with {objective} {statistics.fmean(values):.4g}"
        f"{spread * (len(values) > 1)}. Its run is {sweep.path / top['job']}"
    ]
