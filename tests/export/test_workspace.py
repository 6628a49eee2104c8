"""The workspace is large enough, is all that is touched, and is known before any data is read."""

import numpy as np
import pytest
from callers import run

import hotloop
from hotloop import ArraySpec

# A warning would say that some loops were left unscheduled.
pytestmark = pytest.mark.filterwarnings("error")
rng = np.random.default_rng(2)


def test_open_sizes_give_what_python_does(load):
    def smooth(x):
        rows = x[:-2] + x[1:-1] + x[2:]
        return rows[:, :-2] + rows[:, 1:-1] + rows[:, 2:]

    f = load(smooth, ArraySpec((None, None), "f4"))
    for shape in [
        (0, 0),
        (2, 5),
        (3, 3),
        (9, 17),
        (100, 60),
        (3, 700),
        (700, 4),
        (200, 300),
        (600, 600),
    ]:
        x = rng.standard_normal(shape, "f4")
        result = f.array("f4", 2, x=x, x_size0=shape[0], x_size1=shape[1])
        np.testing.assert_array_equal(result, smooth(x))
    # The intermediate array is never stored whole.
    assert f.workspace_bytes(x_size0=4000, x_size1=4000) < 1.1 * 4 * 4000**2


def test_a_loop_that_runs_until_the_data_converges(load):
    def solve(a, b):
        x = np.zeros_like(b)
        r = p = b - a @ x
        while (r @ r) > 1e-20:
            q = a @ p
            step = (r @ r) / (p @ q)
            x, old, r = x + step * p, r @ r, r - step * q
            p = r + (r @ r) / old * p
        return x

    a = rng.standard_normal((40, 40))
    a, b = a @ a.T + 40 * np.eye(40), rng.standard_normal(40)
    f = load(solve, a, b)
    np.testing.assert_allclose(f.array("f8", 1, a=a, b=b), np.linalg.solve(a, b), atol=1e-10)


def test_an_early_exit_from_a_long_loop_with_open_sizes(load):
    def halve(x, shift, limit):
        for _ in range(10**15):
            x = x * 0.5 + shift
            if x[0] < limit:
                break
        return x

    f = load(halve, ArraySpec([None]), ArraySpec([None]), 1.0)
    for sizes in [(300, 300), (1, 300), (300, 1)]:
        x, shift = np.full(sizes[0], 1e6), np.full(sizes[1], 0.125)
        result = f.array("f8", 1, x=x, x_size0=sizes[0], shift=shift, shift_size0=sizes[1], limit=1)
        np.testing.assert_array_equal(result, halve(x, shift, 1.0))


def test_sizes_that_change_from_one_iteration_to_the_next(load):
    def pyramid(x, levels):
        for _ in range(levels):
            finer = np.empty(2 * len(x))
            for i in range(len(finer)):
                finer[i] = x[i // 2] + i
            x = finer
        return x

    x = rng.standard_normal(3)
    f = load(pyramid, x, 2)
    for levels in (0, 1, 2, 9):
        np.testing.assert_array_equal(f.array("f8", 1, x=x, levels=levels), pyramid(x, levels))
    assert f.workspace_bytes(levels=9) < f.workspace_bytes(levels=12)


def test_either_arm_of_a_branch_on_data_has_room(load):
    def pick(flag):
        if flag[0] > 0:
            y = np.full(1000, 2.0)
        else:
            y = np.full(300, 3.0)
        rest = np.ones(3000 - 2 * len(y))
        return rest + y.sum()

    f = load(pick, np.ones(1))
    for flag in (np.ones(1), np.zeros(1)):
        np.testing.assert_array_equal(f.array("f8", 1, flag=flag), pick(flag))


def test_arrays_that_are_not_alive_together_share_memory(load):
    def chain(x):
        total = np.sort(x)[1]
        total += np.sort(x + total)[2]
        total += np.sort(x * total)[3]
        total += np.sort(x - total)[4]
        return total

    def single(x):
        return np.sort(x + 1)[1]

    x, result = rng.standard_normal(5000), np.zeros(1)
    f = load(chain, x)
    assert (f(x=x, result=result), result[0]) == ("OK", chain(x))
    assert f.workspace_bytes() <= load(single, x).workspace_bytes() + 2 * 4096


def test_a_fixed_size_is_a_macro_and_is_enforced(load, find_program):
    a, b, c = (rng.standard_normal((300, 300), "f4") for _ in range(3))
    f = load(hotloop.gemm, a, b, c, constants=["alpha", "beta"])
    size = f.workspace_bytes()
    assert size > 0
    assert f"#define GEMM_WORKSPACE_BYTES {size}\n" in f.exported.header.read_text()
    before = c.copy()
    assert f(a=a, b=b, c=c, workspace_bytes=size - 1) == "WORKSPACE_TOO_SMALL"
    assert f(a=a, b=b, c=c, workspace=None) == "WORKSPACE_TOO_SMALL"
    np.testing.assert_array_equal(c, before)
    assert f(a=a, b=b, c=c) == "OK"
    np.testing.assert_array_equal(c, hotloop.gemm(a, b, before))

    listed = run(find_program("nm"), "-g", f.exported.object).splitlines()
    symbols = {line.split()[-1].lstrip("_") for line in listed}
    assert symbols - {"memset", "memcpy", "bzero"} == {
        "gemm",
        "gemm_message",
        "gemm_workspace_bytes",
    }


def test_a_constant_array_may_hold_sizes(load):
    def box(lo, hi):
        return np.ones((hi[0] - lo[0], hi[-1] - lo[-1]))

    f = load(box, np.array([1, 2]), np.array([40, 9]), constants=["lo", "hi"])
    np.testing.assert_array_equal(f.array("f8", 2), np.ones((39, 7)))
    assert "float64[39, 7]" in f.exported.header.read_text()


def test_a_product_whose_size_is_read_from_an_array(load):
    def leading(count, a, b, c):
        for i in range(count[0]):
            for j in range(count[1]):
                for k in range(count[2]):
                    c[i, j] += a[i, k] * b[k, j]

    a, b = rng.integers(-9, 9, (2, 300, 300)).astype("f4")
    f = load(leading, np.full(3, 300), a, b, np.zeros_like(a))
    for m, n, k in [(300, 300, 300), (5, 200, 170), (0, 3, 3)]:
        c = np.zeros_like(a)
        assert f(count=np.array([m, n, k]), a=a, b=b, c=c) == "OK"
        np.testing.assert_array_equal(c[:m, :n], a[:m, :k] @ b[:k, :n])


def test_an_input_may_not_lie_in_the_workspace(load):
    def backwards(x):
        return x[::-1] + 1

    f = load(backwards, ArraySpec(100))
    memory = np.zeros(1000)
    results = dict.fromkeys(["result", "result_shape", "result_strides"])
    assert f(x=memory[8:], workspace=memory, **results) == "OVERLAPPING_ARRAYS"
    assert f(x=memory[900:], workspace=memory, **results) == "OK"


def masked(x):
    return x[x > 0]


def counted(x):
    count = 0
    for value in x:
        if value > 0:
            count += 1
    return np.zeros(count)


def read(x):
    return np.zeros(int(x[0]))


def growing(x):
    while x[-1] > 1:
        longer = np.zeros(len(x) + 1)
        longer[-1] = x[-1] / 2
        x = longer
    return x


@pytest.mark.parametrize("function", [masked, counted, read, growing])
def test_memory_that_depends_on_data_is_refused_by_name(function, tmp_path):
    with pytest.raises(hotloop.CompileError, match="depends on the data") as caught:
        hotloop.kernel(function).export(tmp_path, np.ones(9))
    assert f"cannot export {function.__name__}" in caught.value.message
    assert caught.value.file == __file__
    assert "x > 0]" in caught.value.source_line or "np.zeros" in caught.value.source_line
    assert not list(tmp_path.iterdir())


def test_loop_bounds_may_depend_on_data(load):
    def sparse(starts, columns, values, x, y):
        for row in range(len(y)):
            y[row] = 0
            for n in range(starts[row], starts[row + 1]):
                y[row] += values[n] * x[columns[n]]

    arrays = {"starts": np.arange(0, 151, 3), "columns": rng.integers(0, 7, 150)}
    arrays |= {"values": np.arange(150.0), "x": np.arange(7.0), "y": np.zeros(50)}
    f, expected = load(sparse, *arrays.values()), np.zeros(50)
    sparse(**arrays | {"y": expected})
    assert f(**arrays) == "OK"
    np.testing.assert_array_equal(arrays["y"], expected)
    arrays["columns"][-1] = 7
    assert f(**arrays) == "INDEX_ERROR"
