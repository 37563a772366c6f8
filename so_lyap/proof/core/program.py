"""Lays expressions out as the machine's steps, and runs them on cells."""

import math
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from so_lyap.lanes import WIDTH
from so_lyap.proof.core import machine, taylor
from so_lyap.proof.core.algebra import ONE, Expression
from so_lyap.proof.core.machine import Array, Op
lazy from so_lyap.proof.core.gpu import Gpu

_WHILE_WAITING = 256  # cells


@dataclass(frozen=True)
class Bounds:
    """What is known of each cell. An upper bound is infinite where nothing is known."""

    #: (cells, outputs): an upper bound of each output.
    upper: Array
    #: (cells,): an upper bound of the first output, wherever none of the others is negative.
    conditional: Array
    #: For the search alone: each output's constant and error; each variable's part in that error,
    #: and the size of its linear coefficient.
    middle: Array
    slack: Array
    fault: Array
    slope: Array

    def select(self, cells: Array) -> Bounds:
        return Bounds(*(table[cells] for table in vars(self).values()))


class Program:
    """Bounds `outputs` on boxes of the inputs. Sides past the first `dims` that have width are
    bounded as plain intervals."""

    def __init__(
        self, outputs: Sequence[Expression], inputs: int, dims: int, gpu: Gpu | None = None
    ) -> None:
        self.dims, self._gpu, self._outputs = dims, gpu, len(outputs)
        steps = _Steps(outputs, inputs)
        results = [steps.of(each) for each in outputs]
        slots = steps.slots(keep=results)
        table = np.array(steps.rows, dtype=np.int64)
        table[:, machine.SLOT] = np.array(slots) * machine.slot_rows(dims)
        terms = np.array(steps.terms, dtype=np.int64)
        terms = np.stack([terms, table[terms, machine.SLOT]])
        self._tables = table, terms, np.array(steps.weights), np.array(results, dtype=np.int64)
        self._start, self._work_rows = machine.work_rows(max(slots) + 1, len(table), dims)
        self._report_rows = 1 + len(outputs) * machine.entry_rows(dims)
        self._local = threading.local()

    def bound(self, cells: Array) -> Bounds:
        """`cells` is (count, 2, inputs): the low and the high corner of each."""
        count, dims = len(cells), self.dims
        table = self._report(cells)
        entries = table[:, 1:].reshape(count, self._outputs, machine.entry_rows(dims))
        return Bounds(
            _rounded_up(entries[..., machine.UPPER]),
            _rounded_up(table[:, 0]),
            entries[..., machine.MIDDLE],
            entries[..., machine.SLACK],
            entries[..., machine.FAULT : -dims],
            entries[..., -dims:],
        )

    def _report(self, cells: Array) -> Array:
        """The processor works through the cells until the GPU is free to take the rest."""
        parts: list[Array] = []
        sizes = self.dims, self._report_rows, self._work_rows, self._start
        while self._gpu and len(cells) >= self._gpu.least_cells:
            if (rest := self._gpu.run_if_free(self._tables, cells, *sizes)) is not None:
                return np.concatenate([*parts, rest])
            parts.append(self._on_processor(cells[:_WHILE_WAITING]))
            cells = cells[_WHILE_WAITING:]
        return np.concatenate([*parts, self._on_processor(cells)])

    def _on_processor(self, cells: Array) -> Array:
        padded = np.concatenate([cells, cells[:1].repeat(-len(cells) % WIDTH, 0)], dtype=np.float64)
        blocks = padded.reshape(-1, WIDTH, *cells.shape[1:]).transpose(0, 3, 2, 1).copy()
        report = np.empty((len(blocks), self._report_rows, WIDTH))
        if not hasattr(self._local, "work"):
            work = np.zeros(self._work_rows * WIDTH + 8)
            # A vector that straddles two cache lines takes twice as long to load.
            self._local.work = work[-work.ctypes.data // 8 % 8 :][: len(work) - 8]
        machine.run(self._tables, self.dims, blocks, report, self._local.work, self._start)
        return report.transpose(0, 2, 1).reshape(-1, self._report_rows)[: len(cells)]


def _rounded_up(values: Array) -> Array:
    """Covers the machine's last addition, and makes every value that is not finite +∞."""
    with np.errstate(invalid="ignore"):
        return np.where(np.isfinite(values), values + np.abs(values) * 2.0**-50, np.inf)


def _weight(exact: Fraction) -> float:
    return float(exact) if abs(exact) < taylor.HUGE else math.inf


class _Steps:
    """Sums over the same atoms, such as a network's layer, become one run of AFFINE steps."""

    def __init__(self, outputs: Sequence[Expression], inputs: int) -> None:
        algebra = outputs[0].algebra
        needed = algebra.ancestors(outputs)
        self.rows: list[list[int]] = []
        self.terms: list[int] = []
        self.weights: list[float] = []
        self._reads: list[list[int]] = []
        self._sums: dict[Expression, int] = {}
        self._groups: dict[tuple[int, ...], dict[Expression, None]] = {}
        for each in (*outputs, *(arg for k in needed for arg in algebra.atoms[k].args)):
            if not self._is_atom(each):
                self._groups.setdefault(self._support(each), {})[each] = None
        self._atoms = {each.lead: self._add(Op.INPUT, [], [0]) for each in algebra.inputs(inputs)}
        for index in needed:
            op, args, number, _ = algebra.atoms[index]
            if op == Op.AFFINE:
                self._atoms[index] = self.of(args[0])
            elif op != Op.INPUT:
                self._atoms[index] = self._add(op, [self.of(arg) for arg in args], [number])

    @staticmethod
    def _is_atom(a: Expression) -> bool:
        return a.lead != ONE and a.terms == {a.lead: 1}

    @staticmethod
    def _support(a: Expression) -> tuple[int, ...]:
        return tuple(atom for atom in a.terms if atom != ONE)

    def of(self, a: Expression) -> int:
        if self._is_atom(a):
            return self._atoms[a.lead]
        if a not in self._sums:
            support = self._support(a)
            reads, group = [self._atoms[atom] for atom in support], self._groups[support]
            for place, each in enumerate(group):
                weights = [_weight(each.terms.get(k, Fraction())) for k in (*support, ONE)]
                self._sums[each] = self._add(Op.AFFINE, reads, weights)
                self.rows[-1][machine.A :] = (
                    len(self.terms),
                    len(reads),
                    0,
                    0 if place else len(group),
                )
            self.terms += reads
        return self._sums[a]

    def _add(self, op: Op, reads: list[int], numbers: list[float]) -> int:
        self.rows.append([op, 0, len(self.weights), *(reads * 4 or [0] * 4)[:4]])
        self.weights += map(float, numbers)
        self._reads.append(reads)
        return len(self.rows) - 1

    def slots(self, keep: list[int]) -> list[int]:
        """A place for each step's model, which is free again once its last reader is done."""
        last = {arg: step for step, reads in enumerate(self._reads) for arg in reads}
        last |= dict.fromkeys(keep, len(self.rows))
        slots: list[int] = []
        free: list[int] = []
        used = 0
        for step, reads in enumerate(self._reads):
            if not free:
                free, used = [used], used + 1
            slots.append(free.pop())
            free += [slots[arg] for arg in set(reads) if last[arg] == step]
        return slots
