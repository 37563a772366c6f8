"""Turns a batched torch function into a graph, by watching torch's dispatcher as it runs.

Each storage that depends on the inputs has a shadow that holds the node of each of its entries.
Views and writes in place then need no rules of their own, and whatever touches no shadow is a
constant, however it was computed.
"""

import contextlib
import math
import os
import traceback
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from types import FrameType
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves, tree_map_only

from so_lyap import lie
from so_lyap.errors import InputError
from so_lyap.graph import lowering
from so_lyap.graph.builder import Builder, Scalar, Scalars
from so_lyap.graph.interpreter import evaluate
from so_lyap.graph.program import Graph

MAX_NODES = 200_000
_ROWS = 2  # the second row shows up functions that mix the rows of a batch
_LIBRARIES = (
    "<frozen",
    *(f"{Path(k).parent}{os.sep}" for k in (torch.__file__, __file__, lie.__file__)),
)
_USE_WHERE = "Choose with torch.where(condition, a, b), and keep every value a tensor"


def trace(function: Callable[..., Tensor], *examples: Tensor) -> Graph:
    """The graph from one row of each argument, flattened, to one row of the result.

    `examples` are batches of valid arguments. The graph is checked against the function on them.
    """
    expected = _call(function, examples, _Recorder(Builder(0)))
    if not isinstance(expected, Tensor) or expected.shape[:1] != examples[0].shape[:1]:
        found = f"shape {tuple(expected.shape)}" if isinstance(expected, Tensor) else type(expected)
        raise InputError(
            f"it returned {found} for a batch of {len(examples[0])}. "
            "Return a torch tensor with one row for each state."
        )
    flat = torch.cat([example.flatten(1) for example in examples], 1)
    width = flat.shape[1]
    recorder = _Recorder(Builder(_ROWS * width))
    arguments = [example[:_ROWS].clone() for example in examples]
    sizes = np.cumsum([argument[0].numel() for argument in arguments])[:-1]
    inputs = np.split(recorder.builder.inputs.reshape(_ROWS, width), sizes, axis=1)
    for argument, scalars in zip(arguments, inputs, strict=True):
        recorder.write(argument, scalars)
    result = _call(function, arguments, recorder)
    graph = recorder.builder.graph(np.ravel(recorder.read(result)[0]))
    if any(node.op == "input" and node.data >= width for node in graph.nodes):
        raise InputError(
            "it mixes the rows of its batch. Give each sum, norm or cross product a dim=-1, "
            "and index entries as x[:, 0]."
        )
    graph = Graph(width, graph.nodes, graph.outputs, graph.sources)
    _check(evaluate(graph, flat), expected.detach().reshape(len(flat), -1).double())
    return graph


@contextlib.contextmanager
def double_precision() -> Iterator[None]:
    """Makes float64 the default dtype, so that a user's constants keep all their digits."""
    previous = torch.get_default_dtype()
    torch.set_default_dtype(torch.float64)
    try:
        yield
    finally:
        torch.set_default_dtype(previous)


def describe(error: BaseException) -> str:
    """An exception from the user's code, with the line of theirs that it came from."""
    line = _users_line(reversed([*traceback.walk_tb(error.__traceback__)][1:]))
    return f"{type(error).__name__}{f' at {line}' if line else ''}: {error}"


def _users_line(innermost_first: Iterable[tuple[FrameType, int]]) -> str | None:
    for frame, line in innermost_first:
        if not (file := frame.f_code.co_filename).startswith(_LIBRARIES):
            return f"{Path(file).name}:{line}"
    return None


def _here() -> str | None:
    return _users_line(traceback.walk_stack(None))


def _refusal(what: str, fix: str) -> InputError:
    return InputError(f"it cannot be traced: {_here()} {what}. {fix}.")


def _call(function: Callable[..., Tensor], arguments: Any, recorder: _Recorder) -> Any:
    copies = arguments if recorder.shadows else [argument.clone() for argument in arguments]
    try:
        with double_precision(), torch.no_grad(), _Calls(recorder), recorder:
            return function(*copies)
    except InputError:
        raise
    except Exception as error:
        hint = f" {_USE_WHERE}." if "Boolean value" in str(error) or "Scalar" in str(error) else ""
        raise InputError(f"it raised {describe(error).rstrip('.')}.{hint}") from error


def _check(found: Tensor, expected: Tensor) -> None:
    finite = expected.isfinite()
    size = expected.where(finite, 0).abs().amax(0)
    if found.shape != expected.shape or not ((found - expected).abs() <= 1e-7 * size)[finite].all():
        raise InputError(
            "it gives other values than its traced graph. Make it a pure torch function of its "
            "arguments: no random numbers, counters, NumPy or dependence on the batch size."
        )


class _Calls(TorchFunctionMode):
    """Catches what the dispatcher never sees: `lie`'s maps, and exits from torch."""

    def __init__(self, recorder: _Recorder) -> None:
        super().__init__()
        self.recorder = recorder

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        recorder, kwargs = self.recorder, kwargs or {}
        name = getattr(func, "__name__", "")
        if name in ("numpy", "__array__", "tolist", "tensor") and recorder.tracks((args, kwargs)):
            raise _refusal(
                "takes the state out of torch",
                "Use torch functions throughout, and torch.stack to put entries together",
            )
        if func not in (lie.log, lie.exp):
            return func(*args, **kwargs)
        argument: Tensor = [*args, *kwargs.values()][0]
        with _disable_current_modes():
            result = func(argument).contiguous()
            if recorder.tracks(argument):
                recorder.builder.source = _here()
                scalars = recorder.read(argument)
                if func is lie.log:
                    matrices = scalars.reshape(-1, *argument.shape[-2:])
                    recorder.write(result, [recorder.builder.log(R) for R in matrices])
                else:
                    vectors = scalars.reshape(-1, argument.shape[-1])
                    recorder.write(result, [lowering.rotation(w) for w in vectors])
        return result


class _Recorder(TorchDispatchMode):
    def __init__(self, builder: Builder) -> None:
        super().__init__()
        self.builder = builder
        self.zero = builder.wrap(0).index
        #: Holding each storage keeps its address from being used again.
        self.shadows: dict[int, tuple[torch.UntypedStorage, Tensor]] = {}

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # importing the compiler, only to turn it off, takes seconds

    def tracks(self, tree: Any) -> bool:
        tensors = (leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor))
        return any(tensor.untyped_storage()._cdata in self.shadows for tensor in tensors)

    def positions(self, tensor: Tensor) -> Tensor:
        """The node of each entry, as a view of the shadow where there is one."""
        if not self.tracks(tensor):
            indices = [self.builder.wrap(value).index for value in tensor.flatten().tolist()]
            return torch.tensor(indices, dtype=torch.int64).view(tensor.shape)
        shadow = self.shadows[tensor.untyped_storage()._cdata][1]
        return shadow.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())

    def scalars(self, positions: Tensor) -> Scalars:
        nodes = (Scalar(self.builder, index) for index in positions.flatten().tolist())
        return self.builder.array(nodes).reshape(positions.shape)

    def read(self, tensor: Tensor) -> Scalars:
        return self.scalars(self.positions(tensor))

    def write(self, tensor: Tensor, values: Any) -> None:
        storage = tensor.untyped_storage()
        if not self.tracks(tensor):
            whole = tensor.new_empty(0).set_(storage)
            if whole.numel() == tensor.numel():
                shadow = torch.empty(whole.shape, dtype=torch.int64)
            else:
                shadow = self.positions(whole)
            self.shadows[storage._cdata] = storage, shadow
        indices = [self.builder.wrap(value).index for value in np.ravel(values)]
        self.positions(tensor).copy_(torch.tensor(indices, dtype=torch.int64).view(tensor.shape))

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = dict(kwargs or {})
        name = func.overloadpacket.__name__.removesuffix("_")
        if kwargs.get("dtype") == torch.float32:
            kwargs["dtype"] = torch.float64
        if not func.is_view and not func._schema.is_mutable:
            args = tree_map_only(Tensor, lambda t: t.double() if t.is_floating_point() else t, args)
        views = func.is_view or torch.Tag.inplace_view in func.tags
        if views or name in lowering.SHAPE_ONLY or not self.tracks((args, kwargs)):
            return func(*args, **kwargs)
        self.builder.source = _here()
        # Lowered first, since an operation in place overwrites its argument.
        values = self._lower(func, name, args, {k: v for k, v in kwargs.items() if k != "out"})
        result = func(*args, **kwargs)
        first, *others = tree_leaves(result)
        self.write(first, values)
        if name in ("min", "max") and others:
            self.write(others[0], np.full(first.numel(), math.nan))
        if len(self.builder.nodes) > MAX_NODES:
            raise _refusal(f"passes the limit of {MAX_NODES:,} operations", "Simplify the model")
        return result

    def _lower(self, func: Any, name: str, args: Any, kwargs: dict[str, Any]) -> Any:
        if name in ("_local_scalar_dense", "is_nonzero", "equal", "allclose", "nonzero"):
            raise _refusal("branches on the state, or makes a Python number of it", _USE_WHERE)
        if name in lowering.MOVES:
            return self._move(func, name, args, kwargs)
        if name == "_linalg_solve_ex":
            return self._solve(args[0], args[1], left=kwargs.get("left", True))
        args, kwargs = tree_map_only(Tensor, self.read, (args, kwargs))
        if name in lowering.POINTWISE:
            rule = lowering.POINTWISE[name]
            operands = [self.builder.wrap(a) if isinstance(a, int | float) else a for a in args]
            return np.frompyfunc(lambda *entry: rule(*entry, **kwargs), len(args), 1)(*operands)
        if name in lowering.WHOLE:
            return lowering.WHOLE[name](*args, **kwargs)
        raise _refusal(
            f"applies {name.lstrip('_')} to the state",
            "Write it with arithmetic, matrix products, elementary functions and torch.where",
        )

    def _move(self, func: Any, name: str, args: Any, kwargs: dict[str, Any]) -> Scalars:
        if name in ("_to_copy", "clone"):
            dtype = kwargs.get("dtype") or args[0].dtype
            if args[0].is_floating_point() and not dtype.is_floating_point:
                rule = lowering.truth if dtype == torch.bool else lowering.POINTWISE["trunc"]
                return self.builder.array(map(rule, self.read(args[0]).flat))
            return self.read(args[0])
        if name == "copy":
            return np.broadcast_to(self.read(args[1]), args[0].shape)
        entries = args[0] if isinstance(args[0], list) else args[:1]

        def replace(tensor: Tensor) -> Tensor:
            if tensor.is_floating_point() or any(tensor is entry for entry in entries):
                return self.positions(tensor) - self.zero  # so that a fill with 0 means zero
            if self.tracks(tensor):
                raise _refusal("picks entries by a mask or an index of the state", _USE_WHERE)
            return tensor

        if kwargs.get("accumulate") or (name == "index_put" and any(args[3:])):
            raise _refusal("accumulates by index", "Add the terms with +")
        return self.scalars(func(*tree_map_only(Tensor, replace, args), **kwargs) + self.zero)

    def _solve(self, A: Tensor, B: Tensor, left: bool) -> Any:
        inverse = lowering.inverse(self.read(A)) if self.tracks(A) else self.read(A.inverse())
        if B.ndim == 1 or B.shape == A.shape[:-1]:
            return inverse @ self.read(B)[..., None]
        return inverse @ self.read(B) if left else self.read(B) @ inverse
