import numpy as np
from scipy.optimize import least_squares

from sim2real_env.solver import NormalEquations, gauss_newton


def problems(*batch):
    """A Jacobian of 5 unknowns, 12 residuals and their weights."""
    rng = np.random.default_rng(0)
    return rng.normal(size=(*batch, 5, 12)), rng.normal(size=(*batch, 12)), rng.random((*batch, 12))


def test_a_step_solves_each_weighted_and_damped_problem_of_a_batch():
    steps = NormalEquations.of(*problems(3)).step(damping=0.25)
    for step, jacobian, residuals, weights in zip(steps, *problems(3), strict=True):
        rows = np.vstack([(jacobian * weights**0.5).T, 0.5 * np.eye(5)])
        expected = np.linalg.lstsq(rows, np.append(residuals * weights**0.5, np.zeros(5)))[0]
        np.testing.assert_allclose(step, expected)


def test_only_a_long_step_is_shortened_and_it_keeps_its_direction():
    equations = NormalEquations(np.stack([np.eye(2)] * 2), np.array([[3.0, -8], [1, 0.5]]))
    np.testing.assert_allclose(equations.step(max_step=2), [[0.75, -2], [1, 0.5]])


def test_the_schur_complement_gives_the_rest_of_the_full_solution():
    equations = NormalEquations.of(*problems(3))
    np.testing.assert_allclose(equations.eliminated(2, 0).step(), equations.step()[:, 2:])


def test_gauss_newton_agrees_with_scipy_on_a_curve():
    times = np.linspace(0, 2, 30)
    measured = 2 * np.exp(-1.3 * times) + np.random.default_rng(0).normal(0, 0.05, 30)

    def residuals(x):
        return measured - x[0] * np.exp(x[1] * times)

    def linearise(x, _):
        return NormalEquations.of(
            np.exp(x[1] * times) * [1 + 0 * times, x[0] * times], residuals(x)
        )

    start = np.array([1.0, 0])
    found = gauss_newton(start, linearise, np.add, 20)
    np.testing.assert_allclose(found, least_squares(residuals, start).x, atol=1e-5)


def test_it_stops_when_told_or_before_a_step_that_costs_more():
    def linearise(x, iteration):
        """Of arctan, on which Newton's method diverges from beyond 1.4."""
        if iteration < 2:
            return NormalEquations.of(1 / (1 + x[None] ** 2), -np.arctan(x))

    def solved(start, **options):
        return gauss_newton(np.array([start]), linearise, np.add, 50, **options)[0]

    def cost(x):
        return abs(x[0])

    assert round(solved(1.0, cost=cost), 3) == 0.117
    assert solved(2.0) > 13
    assert solved(2.0, cost=cost) == 2
    assert round(solved(2.0, cost=cost, max_step=1), 3) == 0
