"""`train -m`: check every job, store them all, then finish each from its own folder."""

import shlex
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from so_lyap.errors import InputError, WorkError
from so_lyap.experiments.config import Config, resolve
from so_lyap.experiments.jobs import Job, claiming, finish, is_finished, resumable, versions
from so_lyap.experiments.launch import FAILURE, Launcher, require_inert, take_launcher
from so_lyap.experiments.limits import check_limits
from so_lyap.experiments.overrides import combinations
from so_lyap.experiments.single import ignored_keys, take_out
from so_lyap.experiments.sweep_summary import summarise
from so_lyap.experiments.typed import show
from so_lyap.runs.folder import FORMAT, MANIFEST, RunFolder, require_empty


def run_sweep(values: dict[str, list[Any]], command: Sequence[str]) -> tuple[list[str], bool]:
    """The closing lines, and whether every job gave a result."""
    out = take_out(values)
    launching = take_launcher(values)
    threads = Launcher(launching).threads(len(grid := combinations(values)))
    jobs, unused = _prepare(grid)
    swept = [key for key in values if len(values[key]) > 1]
    entries = [
        {
            "folder": str(index),
            "settings": {key: show(settings[key]) for key in swept},
            "refused": None if isinstance(job, Job) else str(job),
        }
        for index, (settings, job) in enumerate(zip(grid, jobs, strict=True))
    ]
    with claiming(out, "sweep") as path:
        require_empty(path)
        path.mkdir(parents=True, exist_ok=True)
        with (folder := RunFolder(path)).locked():
            require_empty(path)
            for index, job in enumerate(jobs):
                if isinstance(job, Job):
                    used = {key: grid[index][key] for key in values if key not in unused[index]}
                    own = [f"{key}={show(value)}" for key, value in used.items()]
                    job.store(path / str(index), ["so-lyap", "train", *own], threads)
            manifest = {"format": FORMAT, "kind": "sweep", "command": shlex.join(command)}
            details = {"versions": versions(), "launcher": launching, "threads": threads}
            folder.write(MANIFEST, manifest | details | {"jobs": entries})
    return finish_sweep(folder, launching)


def _prepare(grid: list[dict[str, Any]]) -> tuple[list[Job | InputError], list[dict[str, str]]]:
    """A fault of spelling refuses the sweep. A setting that is wrong in itself fails its job."""
    for settings in grid:
        check_limits(settings)
    resolved = [resolve("experiment", settings) for settings in grid]
    _refuse_unused(unused := [keys for _, keys in resolved])
    jobs = [_prepare_one(config, keys, grid[0]) for config, keys in resolved]
    if not any(isinstance(job, Job) for job in jobs):
        raise InputError(str(jobs[0]))
    _refuse_unused(unused)
    return jobs, unused


def _prepare_one(config: Config, unused: dict[str, str], given: dict[str, Any]) -> Job | InputError:
    """Adds to `unused` the keys that the built recipe turns out to ignore."""
    try:
        recipe = config.recipe()
        unused |= ignored_keys(recipe, given)
        return Job.prepare(config, recipe)
    except InputError as error:
        return error


def _refuse_unused(unused: list[dict[str, str]]) -> None:
    for key, message in unused[0].items():
        if all(key in others for others in unused):
            raise InputError(message)


def finish_sweep(sweep: RunFolder, launching: dict[str, Any]) -> tuple[list[str], bool]:
    """`launching` replaces the stored settings of the launcher, unless it is empty."""
    entries, stored, threads = sweep.read(MANIFEST, _plan)
    if not launching:
        require_inert(launching := stored)
    with resumable(sweep), sweep.locked():
        folders = {
            entry["folder"]: RunFolder(sweep.path / entry["folder"])
            for entry in entries
            if not entry["refused"]
        }
        pending = [name for name, folder in folders.items() if not is_finished(folder)]
        for name in pending:
            (folders[name].path / FAILURE).unlink(missing_ok=True)
        launcher = Launcher(launching if pending else {})
        if launcher.name == "basic":
            for name in pending:
                settings = " ".join(map("=".join, entries[int(name)]["settings"].items()))
                print(f"Job {name} ({len(entries)} in all): {settings}", file=sys.stderr)
                finish_job(folders[name].path)
        elif pending:
            print(f"Launching {len(pending)} jobs in {sweep.path}", file=sys.stderr)
            try:
                launcher.launch(sweep.path, pending, threads)
            except WorkError as error:
                print(error, file=sys.stderr)
        return summarise(sweep, entries)


def resummarise(sweep: RunFolder) -> None:
    summarise(sweep, sweep.read(MANIFEST, _plan)[0])


def _plan(manifest: dict[str, Any]) -> tuple[list[dict[str, Any]], dict[str, Any], int]:
    entries = [
        {"folder": str(index), "settings": dict(job["settings"]), "refused": job["refused"]}
        for index, job in enumerate(manifest["jobs"])
    ]
    return entries, dict(manifest["launcher"]), int(manifest["threads"] or 1)


def finish_job(path: Path, *, quiet: bool = False) -> bool:
    """Finishes one job of a sweep. A failure is noted in its folder, and goes no further."""
    try:
        finish(RunFolder.open(path, finished=False), quiet=quiet, wait=True)
    except Exception as error:
        if not isinstance(error, InputError | WorkError | OSError):
            traceback.print_exc()
        print(f"Job {path.name} failed: {error}", file=sys.stderr)
        RunFolder(path).write(FAILURE, str(error) or repr(error))
        return False
    return True
