import pickle

import numpy as np
import pytest

from fbeta import optimize


def square(w):
    return np.sum(w**2)


def test_the_public_names():
    public = {name for name in vars(optimize) if name[0].isalpha()}
    assert public == set(optimize.__all__)
    assert public == {"Descent", "LatentModel", "cccp", "latent_svm", "majorize_minimize"}


def test_objectives_start_at_w0_and_follow_each_step():
    descent = optimize.majorize_minimize(square, lambda w: w / 2, [4.0], max_iter=2)
    assert descent.objectives.tolist() == [16, 4, 1]
    assert (descent.w.tolist(), descent.converged) == ([1], False)
    assert repr(pickle.loads(pickle.dumps(descent))) == repr(descent)


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
def test_an_objective_that_tends_to_zero_settles_at_any_scale(scale):
    descent = optimize.majorize_minimize(lambda w: scale * square(w), lambda w: w / 2, [1.0])
    assert descent.converged
    assert abs(descent.w[0]) < 1e-3


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
def test_a_rise_is_an_error(scale):
    with pytest.raises(ValueError, match=r"rose from .* at step 1"):
        optimize.majorize_minimize(lambda w: scale * square(w), lambda w: 1.01 * w, [1.0])


def test_a_rise_by_rounding_keeps_the_earlier_point():
    descent = optimize.majorize_minimize(square, lambda w: w + 1e-14, [1.0])
    assert (descent.w[0], descent.objectives.tolist(), descent.converged) == (1, [1, 1], True)


def test_a_step_may_work_in_place():
    w0 = np.ones((2, 2))
    descent = optimize.majorize_minimize(square, lambda w: np.multiply(w, 0.1, out=w), w0)
    assert descent.w.shape == (2, 2)
    assert descent.objectives[1] == pytest.approx(0.04)
    assert (w0 == 1).all()


@pytest.mark.parametrize(
    "options", [{}, {"grad_g1": lambda w: 4 * w**3}, {"solve": lambda v, w: np.cbrt(v / 4)}]
)
def test_cccp_finds_the_nearest_well(options):
    descent = optimize.cccp(
        lambda w: np.sum(w**4), square, lambda w: 2 * w, [[0.1, -3.0]], tol=1e-12, **options
    )
    assert descent.converged
    assert descent.w == pytest.approx(np.sqrt(0.5) * np.array([[1, -1]]), abs=1e-5)
    assert (np.diff(descent.objectives) <= 0).all()


def test_cccp_exposes_a_wrong_gradient():
    with pytest.raises(ValueError, match="rose"):
        optimize.cccp(lambda w: np.sum(w**4), square, lambda w: 20 * w, [0.7])


def test_cccp_refuses_a_gradient_that_it_would_not_use():
    with pytest.raises(ValueError, match="grad_g1 or solve"):
        optimize.cccp(square, square, abs, [1.0], grad_g1=abs, solve=min)


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"objective": 3}, TypeError, "objective must be a function"),
        ({"objective": lambda w: np.nan}, ValueError, "objective at w0 must be finite"),
        ({"objective": lambda w: w}, ValueError, "one number"),
        ({"minimize_surrogate": lambda w: w[:1]}, ValueError, r"step 1 must have shape \(2,\)"),
        ({"minimize_surrogate": lambda w: None}, TypeError, "real numbers, not None"),
        ({"w0": [1, np.inf]}, ValueError, "w0 must be finite"),
        ({"tol": -1}, ValueError, "tol"),
        ({"max_iter": 0}, ValueError, "max_iter"),
    ],
)
def test_bad_input(changes, error, message):
    arguments = {"objective": square, "minimize_surrogate": lambda w: w / 2, "w0": [1, 2]}
    with pytest.raises(error, match=message):
        optimize.majorize_minimize(**arguments | changes)


@pytest.mark.parametrize("g1", [square, lambda w: np.abs(w).sum()])
def test_cccp_does_not_call_a_runaway_converged(g1):
    with pytest.raises(ValueError, match="no minimum"):
        optimize.cccp(g1, lambda w: 2 * square(w), lambda w: 4 * w, [1.0, 1.0])


@pytest.mark.parametrize("w0", [[1.0, 2.0], [0.3, 0.001], [40.0, 2.5]])
@pytest.mark.parametrize("grad_g1", [None, lambda w: np.log(w) + 1])
def test_cccp_backs_off_from_where_g1_is_undefined(w0, grad_g1):
    descent = optimize.cccp(
        lambda w: w @ np.log(w), lambda w: -3 * w.sum(), lambda w: [-3, -3], w0, grad_g1=grad_g1
    )
    assert descent.w == pytest.approx(np.exp(-4), rel=1e-4)


def test_cccp_does_not_take_a_wall_for_a_minimum():
    def boxed(w):
        return square(w) if (w >= 1).all() else np.inf

    with pytest.raises(ValueError, match=r"g1 is not finite at .* pass a solve"):
        optimize.cccp(boxed, lambda w: 0, np.zeros_like, [2.0, 9.0])


def test_cccp_does_not_take_cancellation_for_a_rise():
    for offset in np.linspace(1e-5, 1e-4, 20):
        descent = optimize.cccp(
            lambda w: 3 * w**2 - 2468.2 * w + 1234.1**2,
            lambda w: 2 * w**2,
            lambda w: 4 * w,
            1234.1 + offset,
            solve=lambda v, w: (v + 2468.2) / 6,
        )
        assert descent.converged
        assert descent.w == pytest.approx(1234.1)


def test_a_solve_of_ones_own_stays_within_a_wall():
    def boxed(w):
        return square(w) if (w >= 1).all() else np.inf

    descent = optimize.cccp(
        boxed, lambda w: 0, np.zeros_like, [2.0, 9.0], solve=lambda v, w: np.maximum(v / 2, 1)
    )
    assert descent.w.tolist() == [1, 1]


def test_a_minimum_far_out_is_reached_by_rescaling_or_by_solve():
    far = 1e13

    def minimum(unit, **options):
        # (unit * w - far)^2 / far, less its constant.
        return optimize.cccp(
            lambda w: (unit * w) ** 2 / far,
            lambda w: 2 * unit * w,
            lambda w: 2.0 * unit,
            1.0,
            **options,
        ).w

    with pytest.raises(ValueError, match="rescale w or pass solve"):
        minimum(1, grad_g1=lambda w: 2 * w / far)
    assert minimum(far / 10) == pytest.approx(10, rel=1e-4)
    assert minimum(1, solve=lambda v, w: v * far / 2) == pytest.approx(far)
