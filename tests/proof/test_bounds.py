"""Each operation's bounds against mpmath, and proof that these checks notice a dropped term."""

import ast
import inspect
import itertools
import math
import textwrap

import mpmath
import numpy as np
import pytest
import torch
from mpmath import mpf

from so_lyap import lie
from so_lyap.graph import Builder, Network
from so_lyap.lanes import WIDTH
from so_lyap.proof.core import functions, machine, quadratic, taylor
from so_lyap.proof.core.algebra import Algebra, Regularity
from so_lyap.proof.core.functions import Function
from so_lyap.proof.core.program import Program
from so_lyap.proof.core.translation import translate

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

NAMES = "sin cos tan asin acos atan atan2 sinh cosh tanh exp log sqrt sign".split()  # noqa: SIM905
EXACT = {name: getattr(mpmath, name) for name in NAMES} | {
    "add": lambda a, b: a + b,
    "sub": lambda a, b: a - b,
    "mul": lambda a, b: a * b,
    "div": lambda a, b: a / b,
    "neg": lambda a: -a,
    "sigmoid": mpmath.sigmoid,
    "abs": abs,
    "min": min,
    "max": max,
    "lt": lambda a, b: mpf(a < b),
    "le": lambda a, b: mpf(a <= b),
    "eq": lambda a, b: mpf(a == b),
    "where": lambda test, a, b: a if test else b,
}
TRUE = {
    Function.TANH: mpmath.tanh,
    Function.SECH2: lambda x: mpmath.sech(x) ** 2,
    Function.RECIPROCAL: lambda x: 1 / x,
} | {f: EXACT[f.name.lower()] for f in Function if f.name.lower() in EXACT}


@pytest.fixture(autouse=True)
def precision():
    with mpmath.workdps(60):
        yield


def exactly(graph, point):
    values = []
    for op, args, data in graph.nodes:
        given = [values[k] for k in args]
        if op in ("input", "const"):
            values.append(mpf(point[data] if op == "input" else data))
        elif op == "pow":
            values.append(given[0] ** data)
        elif op == "pick":
            values.append(given[0][data])
        elif op == "network":
            values.append(network_exactly(data, given))
        else:
            values.append(EXACT[op](*given))
    return values[graph.outputs[0]]


def network_exactly(network, inputs):
    activation = mpmath.tanh if network.activation == "tanh" else lambda u: u * mpmath.sigmoid(u)
    total = 0
    for member in range(len(network.weights[0])):
        h = mpmath.matrix(inputs)
        for depth, (W, b) in enumerate(zip(network.weights, network.biases, strict=True)):
            h = mpmath.matrix(W[member].tolist()) * (h.apply(activation) if depth else h)
            h += mpmath.matrix(b[member].tolist())
        total += h[0]
    return [total / len(network.weights[0])]


def network(activation, members):
    generator, sizes = torch.Generator().manual_seed(0), [(5, 3), (8, 5), (1, 8)]
    weights = [torch.randn(members, *size, generator=generator).double() for size in sizes]
    biases = [torch.randn(members, size[0], generator=generator).double() for size in sizes]
    layers = Network(tuple(weights), tuple(biases), activation)
    return lambda x, y, z: x.builder.block("network", [x, y * z, z], layers)[0]


UNARY = "sin cos tan asin acos atan sinh cosh tanh sigmoid exp log sqrt abs sign".split()  # noqa: SIM905
FORMULAS = (
    {op: lambda x, y, z, op=op: x.apply(op) for op in UNARY}
    | {f"{op} of a product": lambda x, y, z, op=op: (x * y + z).apply(op) for op in UNARY}
    | {op: lambda x, y, z, op=op: x.apply(op, y * z) for op in ("atan2", "min", "max", "lt", "div")}
    | {f"power {p}": lambda x, y, z, p=p: (x + y * z) ** p for p in (2, 3, 7, -2, 0.3, -1.5)}
    | {
        "sum": lambda x, y, z: x * 0.1 + y * 1e-9 - z / 3 + 0.7,
        "product": lambda x, y, z: x * y * z,
        "two ways round": lambda x, y, z: (x * y * z + x).apply("tanh") * y - (x * y * z) * y,
        "drag": lambda x, y, z: x.apply("abs") ** 1.5 * x.apply("sign") + y,
        "norm": lambda x, y, z: (x * x + y * y * 3 + z * z) ** 0.5 * x,
        "limited length": lambda x, y, z: x * (0.7 / (x * x + y * y) ** 0.5).apply("min", 1),
        "clip": lambda x, y, z: (x * y + z).apply("max", -0.5).apply("min", 0.5),
        "wide clip": lambda x, y, z: x.apply("max", -1e30).apply("min", math.inf) * y,
        "clip by where": lambda x, y, z: (
            x.apply("abs").apply("lt", 0.5).apply("where", x * y, x.apply("sign") * y * 0.5)
        ),
        "jump": lambda x, y, z: x.apply("le", y).apply("where", z, x.apply("log")),
        "tanh network": network("tanh", 1),
        "silu ensemble": network("silu", 2),
    }
)


def random_cells(count, seed=0):
    """Ordinary cells of every width, then ones at zero and at extreme sizes."""
    random = np.random.default_rng(seed)
    centres = random.normal(size=(count, 3)) * random.choice([0.3, 1, 3], (count, 1))
    radii = 10 ** random.uniform(-2.5, 0.3, (count, 1)) * random.choice([0, 0.2, 1, 1], (count, 3))
    part = count // 8
    centres[:part] = 0
    radii[part : 2 * part] *= 10 ** random.uniform(-18, -4, (part, 1))
    sizes = 10 ** random.choice([-310.0, -160, -20, -8, 2, 8, 20, 160], (2 * part, 1))
    centres[-2 * part :] *= sizes
    radii[-2 * part :] *= sizes
    return np.stack([centres - radii, centres + radii], 1)


def points_in(cell, random):
    corners = [np.array(corner) for corner in itertools.product(*cell.T)]
    shares = [np.full(3, 0.5), *random.random((3, 3)), *random.integers(0, 5, (3, 3)) / 4]
    return corners + [(cell[0] + share * (cell[1] - cell[0])).clip(*cell) for share in shares]


def check(formula, cells, dims=3):
    """Asserts that no value escapes its bounds. Returns the share of cells with finite bounds."""
    builder = Builder(3)
    graph = builder.graph([formula(*builder.inputs)])
    (value,) = translate(graph, Algebra().inputs(3), Regularity.LIPSCHITZ)
    upper = Program([value, -value], 3, dims).bound(cells).upper
    random, finite = np.random.default_rng(0), np.isfinite(upper).all(1)
    for cell, (high, negated) in zip(cells[finite], upper[finite], strict=True):
        for point in points_in(cell, random):
            try:
                exact = exactly(graph, point.tolist())
            except ZeroDivisionError:  # in a part of the formula that the result does not need
                continue
            assert isinstance(exact, mpf), (cell, point)
            assert -negated <= exact <= high, (cell, point)
    return finite.mean()


@pytest.mark.parametrize("name", FORMULAS)
def test_bounds_hold_the_exact_values(name, engine):
    assert (
        check(FORMULAS[name], random_cells(24 if "network" in name or "silu" in name else 64)) > 0.1
    )


def test_sides_past_the_models_dimension_are_still_covered(engine):
    assert check(FORMULAS["two ways round"], random_cells(48), dims=1) > 0.5


@pytest.mark.parametrize("name", [name for name in FORMULAS if name not in ("sign", "lt")])
def test_derivatives_match_mpmath(name):
    builder, algebra = Builder(3), Algebra()
    graph, inputs = builder.graph([FORMULAS[name](*builder.inputs)]), algebra.inputs(3)
    point, direction = np.array([0.41, 0.83, 0.27]), [1, -2, 0.5]
    (value,) = translate(graph, inputs, Regularity.LIPSCHITZ)
    (first,) = algebra.derivatives([value], zip(inputs, direction, strict=True))
    (second,) = algebra.derivatives([first], zip(inputs, direction, strict=True))
    found = Program([value, first, second], 3, 3).bound(np.array([[point, point]])).upper[0]

    def along(t):
        return exactly(graph, [mpf(p) + t * d for p, d in zip(point, direction, strict=True)])

    expected = [float(mpmath.diff(along, 0, k, h=mpf(10) ** -15)) for k in range(3)]
    np.testing.assert_allclose(found, expected, rtol=1e-8, atol=1e-9)


def test_the_error_shrinks_with_the_cube_of_the_width():
    algebra = Algebra()
    x, y, z = algebra.inputs(3)
    program = Program([(x * y + z).apply(Function.TANH) * y], 3, 3)
    cells = 0.4 + np.multiply.outer([1e-2, 1e-3], [[-1] * 3, [1] * 3])
    wide, narrow = program.bound(cells).slack[:, 0]
    assert 900 < wide / narrow < 1100


def test_the_rotation_vector_is_bounded_up_to_a_half_turn():
    builder = Builder(9)
    graph, algebra = builder.graph(builder.log(builder.inputs.reshape(3, 3))), Algebra()
    (angle,) = algebra.inputs(1)
    c, s = angle.apply(Function.COS), angle.apply(Function.SIN)
    axis = np.array([2, -3, 6], dtype=object) * algebra.wrap(1) / 7
    cross = np.array([[0, -axis[2], axis[1]], [axis[2], 0, -axis[0]], [-axis[1], axis[0], 0]])
    R = np.eye(3, dtype=object) + cross * np.array(s) + cross @ cross * np.array(1 - c)
    omega = translate(graph, list(R.flat), Regularity.LIPSCHITZ)
    rates = algebra.derivatives(omega, [(angle, 1)])
    outputs = [sign * each for each in (*omega, *rates) for sign in (1, -1)]
    angles = np.array([0, 1e-9, 0.5, 2, 3.1, math.pi])
    upper = Program(outputs, 1, 1).bound(np.stack([angles, angles], 1)[..., None]).upper
    unit = np.array([2, -3, 6]) / 7
    expected = np.hstack([np.outer(angles, unit), np.tile(unit, (6, 1))])[:-1]
    assert (upper[:-1, ::2] >= expected).all() and (-upper[:-1, 1::2] <= expected).all()
    assert (upper[:-1, ::2] + upper[:-1, 1::2] < 1e-6).all()
    assert np.isinf(upper[-1]).all()
    found = lie.log(lie.exp(torch.tensor(unit * 2)))
    np.testing.assert_allclose(found, expected[3, :3])


def check_conditional_bound():
    """The most of a quadratic where another is not negative, against a grid."""
    random, grid = np.random.default_rng(1), np.linspace(-1, 1, 21)
    t = np.stack(np.meshgrid(grid, grid, grid), -1).reshape(-1, 3)
    x, y, z = Algebra().inputs(3)
    cube = np.array([[[-1.0] * 3, [1.0] * 3]])
    assert Program([x, x * y * z * 0.2 - x], 3, 3).bound(cube).conditional[0] >= 0
    assert Program([x, y * y * y * 0.2 - x], 3, 3).bound(cube).conditional[0] >= 0.2
    for _ in range(12):
        algebra = Algebra()
        x = np.array([*algebra.inputs(3), algebra.wrap(1)])
        forms = random.normal(size=(2, 4, 4)) * [0.3, 0.3, 0.3, 1] - np.diag([0.5, 0.5, 0.5, 0])
        cubic = x[0] * x[1] * x[2] * 0.2
        outputs = [x @ forms[0].astype(object) @ x, x @ forms[1].astype(object) @ x + cubic]
        bounds = Program(outputs, 3, 3).bound(cube)
        ones = np.hstack([t, np.ones((len(t), 1))])
        first, second = np.einsum("ni,kij,nj->kn", ones, forms, ones)
        assert bounds.upper[0, 0] >= first.max()
        assert bounds.conditional[0] >= first[second + 0.2 * t.prod(1) >= 0].max(initial=-np.inf)


def test_the_conditional_bound_holds(engine):
    check_conditional_bound()


def check_parabola(function):
    random = np.random.default_rng(0)
    for width in (1e-12, 1e-3, 0.1, 0.5, 1, 1.5, 4):
        centres = random.uniform(0.01 if function >= Function.LOG else -3, 3, WIDTH)
        fit = functions.parabola(function, centres, np.full(WIDTH, width))
        for m, c0, c1, c2, error in zip(centres, *(each.tolist() for each in fit), strict=True):
            for s in map(mpf, np.linspace(-width, width, 13) if error < math.inf else []):
                assert abs(TRUE[function](m + s) - c0 - c1 * s - c2 * s * s) <= error


@pytest.mark.parametrize("function", Function)
def test_each_parabola_is_within_its_error(function):
    check_parabola(function)


@pytest.mark.parametrize("function", Function)
def test_the_fifth_derivatives_are_bounded(function):
    for x in np.linspace(0.01, 6, 90):
        at = np.full(WIDTH, x)
        bound = functions.fifth_order(function, at, abs(functions.value(function, at)), at * 0 + 1)
        assert abs(mpmath.diff(TRUE[function], x, 5)) <= bound[0] * (1 + 1e-12)


@pytest.mark.parametrize("function", Function)
def test_compiled_values_are_as_accurate_as_the_proof_assumes(function):
    """This checks the C library of the machine that it runs on, too."""
    random = np.random.default_rng(0)
    x = random.normal(size=400) * 10 ** random.uniform(-6, 2.2, 400)
    x = abs(x) ** 3 if function >= Function.LOG else x
    value = Algebra().inputs(1)[0].apply(function)
    found = Program([value], 1, 1).bound(np.stack([x, x], 1)[..., None]).middle[:, 0]
    for argument, computed in zip(x.tolist(), found.tolist(), strict=True):
        exact = TRUE[function](mpf(argument))
        if abs(exact) < taylor.HUGE**0.3:
            unit = function <= Function.ATAN and function != Function.EXP
            assert abs(computed - exact) <= 2.0**-49 * max(abs(exact), unit)


def polynomial(model, t):
    """At points t, of shape (points, dims), for every lane."""
    i, j = np.triu_indices(t.shape[1])
    terms = np.c_[np.ones(len(t)), t, t[:, i] * t[:, j] * (1 + (i == j)) - (i == j)]
    return terms @ model[taylor.CENTRE :]


def check_products(dims=3):
    """Products of sparse models, whose errors come close to their bounds."""
    random, rows = np.random.default_rng(0), taylor.model_rows(dims)
    t = random.choice([-1, -0.5, 0, 0.5, 1], (600, dims), p=[0.35, 0.1, 0.1, 0.1, 0.35])
    for sharp, density in itertools.product([False, True] * 20, [0.1, 0.2, 1]):
        a, b, out = random.normal(size=(3, rows, WIDTH)) * (
            random.random((3, rows, WIDTH)) < density
        )
        for model in (a, b):
            taylor.finish(model, dims, 0)
        trace = np.zeros((taylor.BLAME + dims, WIDTH))
        taylor.combine(out, trace, dims, a, b, taylor.product(a, b), 0, sharp)
        error = polynomial(a, t) * polynomial(b, t) - polynomial(out, t)
        assert (abs(error) <= out[taylor.DEVIATION] + 1e-13).all()


@pytest.mark.parametrize("dims", [1, 2, 3, 6, 9])
def test_a_product_of_models_is_within_its_deviation(dims):
    check_products(dims)


def bounds_of(*names):
    return lambda: [check(FORMULAS[name], random_cells(48)) for name in names]


#: A term of the core, what a careless edit might leave of it, and a check that must then fail.
MUTATIONS = [
    (functions.parabola, "+ remainder", "", lambda: list(map(check_parabola, Function))),
    (functions.parabola, "np.maximum(miss_low, miss_high)", "0", bounds_of("exp")),
    (functions.parabola, "EVALUATION *", "0 *", lambda: check_parabola(Function.TANH)),
    (functions.parabola, "near > 0.0, error", "near >= 0.0, 0 * top", bounds_of("div")),
    (taylor.combine, "a[SLOPE] * b[CURVE] +", "", bounds_of("product", "power 3")),
    (taylor.combine, "+ a[CURVE] * b[SLOPE]", "", bounds_of("product", "power 3")),
    (taylor.combine, "+ a[CURVE] * b[CURVE]", "", check_products),
    (taylor.combine, "+ gamma * out[i]", "", check_products),
    (taylor._cubic, "rest + abs(half)", "rest", check_products),
    (taylor._cubic, "+ x[j] * b[ii] + y[j] * a[ii]", "", check_products),
    (taylor._cubic, "+ y[j] * a[ik]", "", check_products),
    (taylor.combine, "+ off_a * (span_b + off_b) + span_a * off_b", "", bounds_of("power 7")),
    (taylor.combine, "+ abs(alpha) * off_a + abs(beta) * off_b", "", bounds_of("tanh network")),
    (taylor.ramp, "0.5 * gap + ULP", "ULP", bounds_of("abs")),
    (taylor.choice, "0.5 * difference[SIZE]", "0.0", bounds_of("clip by where")),
    (taylor.sign, "> reach(a)", "> 0.0", bounds_of("jump")),
    (quadratic._eliminate, "+ 2.0 * scaled * row[k]", "", check_conditional_bound),
    (machine._affine, "local + inherited", "local", bounds_of("tanh network", "clip")),
    (
        machine._deviation,
        "adjoint * trace[ALPHA]",
        "0.0",
        bounds_of("sign of a product", "power 7"),
    ),
    (machine._conditional, "mu * error + TINY", "0.0", check_conditional_bound),
]


@pytest.fixture
def interpreted(monkeypatch):
    """Runs the machine's own source on NumPy vectors, so that a change needs no compiling."""
    monkeypatch.setattr(machine, "run", machine.run.py_func)


def test_the_interpreted_core_passes_the_checks_below(interpreted):
    bounds_of("tanh network", "power 7", "clip by where", "jump")()
    check_conditional_bound()


@pytest.mark.parametrize(
    ("function", "term", "left", "checks"), MUTATIONS, ids=lambda v: v if isinstance(v, str) else ""
)
def test_a_dropped_term_is_noticed(function, term, left, checks, interpreted, monkeypatch):
    source = textwrap.dedent(inspect.getsource(function))
    assert source.count(term) == 1
    tree = ast.parse(source.replace(term, left))
    tree.body[0].decorator_list = []
    scope = dict(function.__globals__)
    exec(compile(tree, "<mutant>", "exec"), scope)
    monkeypatch.setattr(function, "__code__", scope[function.__name__].__code__)
    with pytest.raises(AssertionError):
        checks()
