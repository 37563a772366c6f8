"""`verify`: proves the largest region that the time allows, with the run's V or one of its own."""

import math
import time

import torch
from tqdm import tqdm

from so_lyap.context import Context, keep_freed_memory
from so_lyap.errors import InputError
from so_lyap.experiments.jobs import CONFIG
from so_lyap.experiments.verify_record import Attempt, Record
from so_lyap.graph import Builder
from so_lyap.proof import require_provable
from so_lyap.region import Lyapunov
from so_lyap.roa.provable import Apprentice
from so_lyap.runs.folder import RunFolder
from so_lyap.runs.roa import RoaRun
from so_lyap.systems import System

DEFAULT_SECONDS = 600.0
#: A proved coverage that is not worth another V.
_ENOUGH = 0.98
_CELLS_A_SECOND = 120_000  # on one thread, for a V of the prover's own; it only sizes that V
_SHORTEST_TRAINING = 15.0
_FIRST_RESULT = 25.0  # the most seconds for the quadratic, which six states may not finish in
_SAVE_EVERY = 30.0


def require_verifiable(system: System, method: str) -> None:
    if method == "paper":
        raise InputError(
            "verify cannot prove the V of method=paper. Train with method=default or quadratic."
        )
    require_provable(system)


def verify(
    folder: RunFolder, context: Context, seconds: float | None = None, threads: int = 0
) -> Record:
    """The caller holds the folder's lock. Ctrl-C ends the work, and is noted in the record."""
    run = RoaRun(folder)
    method = folder.read(CONFIG, lambda config: str(config["method"]["kind"]))
    require_verifiable(run.system, method)
    keep_freed_memory()
    record = Record(run, context, threads or torch.get_num_threads())
    try:
        _Schedule(record, context, seconds or DEFAULT_SECONDS).run(quadratic=method == "quadratic")
    except KeyboardInterrupt:
        record.interrupted = True
    record.close()
    return record


class _Schedule:
    """Decides which V gets the time. The record keeps whichever proves the largest region."""

    def __init__(self, record: Record, context: Context, seconds: float) -> None:
        self.record, self.context = record, context
        self.deadline = time.monotonic() + seconds

    @property
    def left(self) -> float:
        return self.deadline - time.monotonic()

    def run(self, quadratic: bool) -> None:
        record, run = self.record, self.record.run
        attempt = record.attempt
        if quadratic:
            attempt = attempt or record.begin(run.lyapunov, "tested", run.result["level"])
            self._prove(attempt, self.left)
            return
        if attempt is None and run.baseline and (baseline := run.baseline[0]).level:
            attempt = record.begin(baseline.lyapunov, "quadratic", baseline.level)  # a first result
        if attempt and (seconds := self._share(attempt)):
            self._prove(attempt, seconds)
        if attempt is None or self.left > _SHORTEST_TRAINING:
            self._train_and_prove()

    def _share(self, attempt: Attempt) -> float:
        """The seconds to spend on it before a new V is trained."""
        if self.left < 2 * _SHORTEST_TRAINING:
            return self.left
        if attempt.role == "own":  # one that was trained for a far shorter proof would soon end
            return self.left if self.left < 4 * attempt.planned else 0
        return min(self.left / 2, _FIRST_RESULT)

    def _train_and_prove(self) -> None:
        record, apprentice, took, boldness, idle = self.record, None, 0.0, 1.0, 0
        while record.coverage < _ENOUGH and self.left > took:
            begun, before, planned = time.monotonic(), record.coverage, self.left
            apprentice = apprentice or Apprentice(record.survey, self.context, record.trained)
            cells = 0.5 * planned * record.threads * _CELLS_A_SECOND * boldness
            V = apprentice.train(cells, seconds=0.3 * self.left, hard=record.obstacles)
            attempt = record.begin(self._comparable(V), "own", planned=planned)
            trained = time.monotonic()
            self._prove(attempt, self.left)
            idle = idle + 1 if record.coverage < before + 0.005 else 0
            if idle == 2:
                return
            # The proof met an obstacle with time to spare, so a rougher V can be afforded.
            took = 2 * (trained - begun)
            boldness *= 3 if time.monotonic() - trained < 0.2 * planned else 1

    def _comparable(self, V: Lyapunov) -> Lyapunov:
        """V scaled so that the proved level rises whenever the proved region grows."""
        if self.record.best is None:
            return V
        factor = self.record.best[1] / self.record.level_to_match(V)
        builder = Builder(V.graph.inputs)
        (value,) = builder.inline(V.graph, builder.inputs)
        return Lyapunov(builder.graph([value * factor]), V.cut) if 0 < factor < math.inf else V

    def _prove(self, attempt: Attempt, seconds: float) -> None:
        record, begun = self.record, time.monotonic()
        record.attempt, saved, level = attempt, begun, attempt.ascent.prover.level
        layout = "{desc}: {percentage:3.0f}%|{bar}| {elapsed} of {unit}{postfix}"
        with tqdm(
            desc="proving",
            total=seconds,
            unit=tqdm.format_interval(seconds),
            bar_format=layout,
            disable=self.context.quiet,
            mininterval=1,
            leave=False,
        ) as bar:
            for _ in attempt.ascent.climb(begun + seconds):
                now, ascent = time.monotonic(), attempt.ascent
                reached = ascent.prover.level >= ascent.goal > level
                if reached or now > saved + _SAVE_EVERY:
                    record.save()
                    saved, level = now, ascent.prover.level
                aim = attempt.coverage(math.exp(ascent.goal))
                bar.set_postfix_str(f"{record.coverage:.1%} proved, next {aim:.1%}", refresh=False)
                bar.update(min(now - begun, seconds) - bar.n)
        record.conclude(attempt)
