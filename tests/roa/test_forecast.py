"""The forecast, against SciPy's integrator."""

import numpy as np
import pytest
import torch
from scipy.integrate import solve_ivp

from so_lyap import lie
from so_lyap.graph import Kernel
from so_lyap.roa.examples import collect
from so_lyap.roa.forecast import Forecast
from so_lyap.roa.survey import Survey
from so_lyap.systems import Domain, Pendulum

STEPS, STRIDE = 20, 0.2


@pytest.fixture(scope="module", params=[2, 3, 4])
def case(request):
    pendulum = Pendulum(n=request.param)
    system = pendulum.build("pendulum")
    survey, domain = Survey(system), Domain(system)
    examples = collect(survey, domain, 300, torch.Generator().manual_seed(0))
    forecast = Forecast(survey, domain, examples.converging)
    return pendulum, forecast, examples, Kernel(forecast.graph(STEPS, STRIDE, 4))


def test_it_ends_where_the_flow_does(case):
    pendulum, forecast, examples, kernel = case
    domain, n, z = forecast.domain, pendulum.n, examples.converging[:3]

    def flow(_, y):
        R, x = torch.tensor(y[: n * n]).view(1, n, n), torch.tensor(y[n * n :])[None]
        return torch.cat([(R @ lie.hat(x)).flatten(), pendulum.f(R, x)[0]]).numpy()

    def flat(z):
        R, x = domain.decode(z)
        return torch.cat([R.flatten(1), x], 1).numpy()

    span = (0, STEPS * STRIDE * forecast.unit)
    expected = [solve_ivp(flow, span, y, rtol=1e-8, atol=1e-9).y[:, -1] for y in flat(z)]
    np.testing.assert_allclose(flat(kernel(z)[:, 1:]), expected, atol=2e-3)


def test_the_cost_is_zero_at_the_target_and_finite_everywhere(case):
    _, forecast, _, kernel = case
    domain = forecast.domain
    assert kernel(domain.target[None])[0, 0] == pytest.approx(0, abs=1e-20)
    z = domain.sample(2000, torch.Generator().manual_seed(1))
    outputs = kernel(z)
    assert outputs.isfinite().all() and (outputs[:, 0] > 0).all()


def test_a_state_at_a_limit_costs_more_than_a_typical_one(case):
    _, _, examples, kernel = case
    z = examples.converging.clone()
    z[:, -1] = 1
    assert kernel(z)[:, 0].min() > kernel(examples.converging)[:, 0].quantile(0.25)
