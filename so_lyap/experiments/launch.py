"""Hydra's launchers, used to finish the stored jobs of a sweep side by side."""

import os
import re
import subprocess
import sys
from collections.abc import Sequence
from contextlib import chdir, redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any

lazy import hydra
lazy from hydra._internal.callbacks import Callbacks
lazy from hydra.core.global_hydra import GlobalHydra
lazy from hydra.core.plugins import Plugins
lazy from hydra.errors import HydraException
lazy from hydra.types import HydraContext
lazy from omegaconf import DictConfig, OmegaConf

from so_lyap.errors import InputError, WorkError
from so_lyap.experiments import catalog
from so_lyap.runs.folder import RunFolder

# Each launcher, and the extra that installs it.
EXTRAS = {
    "basic": "",
    "joblib": "joblib",
    "submitit_local": "submitit",
    "submitit_slurm": "submitit",
}
FAILURE = "failure.txt"
LOG = "log.txt"


class Launcher:
    """`settings` holds `hydra/launcher` and keys under `hydra.launcher`."""

    def __init__(self, settings: dict[str, Any]) -> None:
        self.settings = dict(settings)
        self.name = self.settings.pop("hydra/launcher", "basic")
        if not isinstance(self.name, str) or self.name not in EXTRAS:
            raise InputError(
                f"There is no launcher named {self.name}. The choices are: {', '.join(EXTRAS)}."
            )
        with hydra.initialize_config_module(catalog.PACKAGE, version_base="1.3"):
            self.options = self._compose().hydra.launcher

    def threads(self, jobs: int) -> int | None:
        """Each job's share of the cores; None leaves torch's own choice."""
        cores = int(os.environ.get("OMP_NUM_THREADS") or os.process_cpu_count() or 1)
        match self.name:
            case "joblib":
                asked = self.options.n_jobs
                return max(1, cores // max(1, min(jobs, asked if asked > 0 else cores + 1 + asked)))
            case "submitit_local":
                return self.options.cpus_per_task or max(1, cores // jobs)
            case "submitit_slurm":
                return self.options.cpus_per_task or 1
        return None

    def launch(self, sweep: Path, jobs: Sequence[str], threads: int) -> None:
        """Returns when every job has ended, or raises WorkError if the launcher gave up."""
        # submitit's local mode starts all that it is given at once.
        local = self.name == "submitit_local"
        size = max(1, (os.process_cpu_count() or 1) // threads) if local else len(jobs)
        with (
            hydra.initialize_config_module(catalog.PACKAGE, version_base="1.3"),
            redirect_stdout(sys.stderr),  # where submitit's log belongs
            chdir(sweep),  # so that Hydra never has to parse the user's path
        ):
            config = self._compose()
            launcher = Plugins.instance().instantiate_launcher(
                HydraContext(GlobalHydra.instance().config_loader(), Callbacks(config)),
                partial(finish_apart, Path.cwd(), threads),
                config,
            )
            for start in range(0, len(jobs), size):
                try:
                    launcher.launch([[f"job='{job}'"] for job in jobs[start : start + size]], start)
                except Exception as error:
                    raise WorkError(f"The {self.name} launcher stopped: {error}") from error

    def _compose(self) -> DictConfig:
        overrides = [f"hydra/launcher={self.name}"]
        try:
            config = hydra.compose("launch", overrides, return_hydra_config=True)
        except HydraException:
            raise InputError(
                f"hydra/launcher={self.name} is not installed. Install so-lyap with its extra: "
                f'pip install ".[{EXTRAS[self.name]}]" in the clone.'
            ) from None
        known = [f"hydra.launcher.{key}" for key in config.hydra.launcher if key != "_target_"]
        for key, value in self.settings.items():
            if ".".join(key.split(".")[:3]) not in known:
                offer = catalog.nearest(key, [*known, "hydra/launcher"])
                raise InputError(f"Unknown key {key} with hydra/launcher={self.name}. {offer}")
            try:
                OmegaConf.update(config, key, value, force_add=True)
            except ValueError:
                raise InputError(f"{key}={value} is not of that key's type.") from None
        if config.hydra.launcher.get("n_jobs") == 0:
            raise InputError("hydra.launcher.n_jobs=0 runs nothing. Use -1 for every core.")
        return config


def take_launcher(values: dict[str, list[Any]]) -> dict[str, Any]:
    """Removes the launcher's settings from parsed overrides."""
    settings = {}
    for key in [key for key in values if key.startswith("hydra")]:
        [settings[key], *others] = values.pop(key)
        if others:
            raise InputError(f"{key} cannot be swept. Give it one value.")
    return settings


def require_inert(stored: dict[str, Any]) -> None:
    """Slurm's settings end up in a shell script, and nothing in a folder may be executed."""
    for key, value in stored.items():
        plain = key.count(".") <= 2 and re.fullmatch(r"[\w.,:/@+-]*", str(value))
        if stored.get("hydra/launcher") == "submitit_slurm" and not plain:
            raise InputError(
                f"{key} is not taken from a stored sweep, since it could run commands. Repeat "
                "the launcher's settings: so-lyap resume SWEEP hydra/launcher=submitit_slurm ..."
            )


def finish_apart(sweep: Path, threads: int, config: DictConfig) -> None:
    """Runs a job in a process of its own, so that even a crash costs no other job."""
    folder = RunFolder(sweep / config.job)
    limits = {f"{pool}_NUM_THREADS": str(threads) for pool in ("OMP", "OPENBLAS", "NUMBA")}
    with (folder.path / LOG).open("a") as log:
        status = subprocess.call(
            [sys.executable, "-P", "-m", "so_lyap", "resume", "--job", folder.path],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            env=os.environ | limits,
        )
    if status and not folder.has(FAILURE):
        folder.write(FAILURE, f"It stopped with status {status}; see {LOG} in its folder.")
    print(f"Job {config.job} {'failed' if status else 'is done'}.", file=sys.stderr)
