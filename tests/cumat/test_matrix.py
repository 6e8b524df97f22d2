import math

import numpy as np
import pytest
from helpers import close
from hypothesis import given
from hypothesis import strategies as st

from nervpy import cumat
from nervpy.devices import context
from nervpy.kernels.cpu.simd import HAS_BFLOAT16
from nervpy.parallel import threads

rng = np.random.default_rng(0)
sizes = st.sampled_from([1, 2, 5, 6, 7, 16, 17, 64, 65, 130, 300, 600])


def matrix(rows, columns, form="plain"):
    if form == "transposed":
        return rng.standard_normal((columns, rows), np.float32).T
    return (
        rng.standard_normal((2 * rows, 2 * columns), np.float32)[::2, ::2]
        if form == "strided"
        else matrix(columns, rows, "transposed").T
    )


forms = st.sampled_from(["plain", "transposed", "strided"])


def in_bfloat16(x):
    """Eight bits of mantissa, with ties to even."""
    mantissas, exponents = np.frexp(x)
    return np.ldexp(np.rint(256 * mantissas) / 256, exponents)


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@given(sizes, sizes, sizes, forms, forms, st.sampled_from(["nothing", "row", "itself"]))
def test_product_of_any_shape_touches_only_its_result(precision, rows, depth, columns, left, right, plus):
    a, b, around = matrix(rows, depth, left), matrix(depth, columns, right), matrix(rows + 2, columns + 2)
    out, wanted = around[1:-1, 1:-1], around.astype(np.float64)
    addend = {"nothing": None, "row": matrix(1, columns), "itself": out}[plus]
    rounded = in_bfloat16 if precision == "bfloat16" and HAS_BFLOAT16 else np.asarray
    wanted[1:-1, 1:-1] = rounded(a).astype(np.float64) @ rounded(b) + (0 if addend is None else addend)
    with context.changed(precision=precision):
        cumat.mul(out, a, b, addend)
    close(around, wanted, 2e-4)


@pytest.mark.parametrize("shape", [(400, 300, 500), (9000, 300, 10)])
@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_product_is_the_same_on_any_number_of_threads(shape, precision):
    a, b, bias = matrix(*shape[:2]), matrix(*shape[1:]), matrix(1, shape[2])
    results = [matrix(shape[0], shape[2]) for _ in range(2)]
    for out, count in zip(results, (1, 3)):
        with threads.limited_to(count), context.changed(precision=precision):
            cumat.mul(out, a, b, bias)
    assert np.array_equal(*results)


def test_wrong_shapes_are_refused_before_a_kernel_runs():
    with pytest.raises(ValueError, match="cannot multiply"):
        cumat.mul(matrix(3, 3), matrix(3, 4), matrix(4, 5))
    with pytest.raises(ValueError, match="rows"):
        cumat.add(matrix(4, 3), [matrix(4, 3), matrix(2, 3)])


@pytest.mark.parametrize(
    ("name", "exact", "values", "relative"),
    [
        ("tanh", np.tanh, np.linspace(-20, 20, 20001), False),
        ("sigmoid", lambda x: 1 / (1 + np.exp(-x)), np.linspace(-80, 80, 20001), True),
        ("exp", np.exp, np.linspace(-86, 88, 20001), True),
        ("log", np.log, np.geomspace(1e-37, 1e38, 20001), True),
    ],
)
def test_vector_functions_are_accurate_and_keep_nan(name, exact, values, relative):
    x = np.float32([[*values, np.nan]])
    y = np.empty_like(x)
    cumat.rowwise(getattr(cumat, name))(x, out=y)
    np.testing.assert_allclose(y, exact(x.astype(np.float64)), rtol=5e-7 * relative, atol=5e-7 * (not relative))


def test_softmax_survives_extreme_scores():
    out = matrix(2, 3)
    cumat.softmax(out, np.float32([[1e30, -1e30, 0], [-np.inf, 5, 5]]))
    close(out, [[1, 0, 0], [0, 0.5, 0.5]])


def test_nerv_operations():
    out, sums = matrix(2, 3), matrix(1, 3)
    cumat.decompress(out, np.float32([[2], [0]]))
    cumat.colsum(sums, out)
    assert out.tolist() == [[0, 0, 1], [1, 0, 0]] and sums.tolist() == [[1, 0, 1]]


def test_random_numbers_are_uniform_and_uncorrelated():
    draws = matrix(400, 400)
    draw = cumat.rowwise(lambda key, row, like: cumat.uniform(key, row, cumat.columns_of(like)))
    draw(7.0, np.arange(400, dtype=np.float32)[:, None], draws, out=draws)
    assert np.abs(np.histogram(draws, 10, (0, 1))[0] / 16000 - 1).max() < 0.03
    for a, b in ((draws[1:], draws[:-1]), (draws[:, 1:], draws[:, :-1])):
        assert abs(np.corrcoef(a.ravel(), b.ravel())[0, 1]) < 0.01


def test_python_if_on_a_traced_value_is_refused():
    with pytest.raises(TypeError, match="where"):
        cumat.rowwise(lambda x: x if x > 0 else -x)(matrix(1, 3), out=matrix(1, 3))


@pytest.mark.parametrize("function", [np.tanh, math.tanh, lambda x: np.maximum(x, 0), lambda x: np.clip(x, 0, 1)])
def test_numpys_functions_on_a_traced_value_point_to_cumats(function):
    with pytest.raises(TypeError, match=r"functions of nervpy\.cumat"):
        cumat.rowwise(lambda x: function(x))(matrix(1, 3), out=matrix(1, 3))


@pytest.mark.parametrize("number", [np.float32(2), np.float64(2), np.int64(2)])
def test_numpys_numbers_take_part_in_traced_arithmetic(number):
    def formula(x):
        return number * x + (number - x) / (number + x * x) + (number < x)

    x, out = 3 * matrix(4, 5), matrix(4, 5)
    cumat.rowwise(formula)(x, out=out)
    close(out, formula(x))
