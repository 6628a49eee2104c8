"""Loops that go fast only in a roundabout way still give the plain function's bits."""

import numpy as np
import pytest
from harness import Expected, compiling, has_fallen_back

import hotloop
from hotloop.plan import tree


def shifted_down(x, y):
    for i in range(len(x) - 2):
        x[i] = 0.5 * x[i + 1] + x[i + 2]


def read_after_writing(x, y):
    for i in range(1, len(x)):
        x[i] = 2 * y[i]
        y[i] = x[i - 1] + x[i]


def read_before_writing(x, y):
    for i in range(1, len(x)):
        y[i] = x[i - 1]
        x[i] = y[i] + 1


def shifted_where_positive(x, y):
    for i in range(len(x) - 1):
        if y[i] > 0:
            y[i] = x[i + 1] - x[i]
        else:
            x[i] = x[i + 1]


def read_in_the_later_arm(x, y):
    for i in range(len(x) - 1):
        if y[i] > 0:
            x[i] = 1
        else:
            y[i] = x[i + 1]


def filtered(x, y):
    for i in range(len(x)):
        if i > 0 and y[i] > 0:
            x[i] = 0.5 * x[i - 1] + y[i]
        else:
            x[i] = y[i]


def filtered_backwards(x, y):
    for i in range(len(x) - 2, -1, -1):
        x[i] = max(x[i + 1] - 0.1, y[i])


def scattered_by_long_loop(x, y):
    for i in range(len(x) - 6):
        for k in range(min(len(y), 7)):
            x[i + k] += y[i] * y[k]


def scattered_by_short_loop(x, y):
    for k in range(5):
        for i in range(len(x) - 4):
            x[i + 4 - k] += y[i] * y[k]


def stretched(x, y):
    for i in range(len(x)):
        x[i] = y[(i + 1) // 2] - y[(i + 3) // 4]


def thinned(x, y):
    for i in range(1, len(x) // 3 - 1):
        x[i] = y[3 * i - 2] + 2 * y[3 * i] - y[3 * i + 2] * y[3 * i + 3]


def counted(x, y):
    a, b = (x * 100).astype(np.int8), (y * 100).astype(np.uint8)
    same, large, total = 0, 0, np.int64(0)
    for i in range(len(a)):
        same += int(a[i] == 7)
        if b[i] > 50:
            large += 1
            total += a[i]
    return same, large, total, b.sum()


VECTORISED = [shifted_down, read_after_writing, shifted_where_positive, stretched, thinned]
SERIAL = [read_before_writing, read_in_the_later_arm, filtered, filtered_backwards]
SCATTERED = [scattered_by_long_loop, scattered_by_short_loop]


def run(function, length):
    """The nodes of the plans that it got."""

    def arguments():
        return np.random.default_rng(length).uniform(-1, 1, (2, length)).astype(np.float32)

    with compiling() as variants:
        Expected(function, lambda: tuple(arguments()), True).check(hotloop.kernel(function))
        assert not has_fallen_back(variants)
        return [node for variant in variants for node in tree.nodes(variant.schedule.plan)]


def has_vectors(nodes):
    return any(isinstance(node, tree.Tile) and node.steps[0].lanes > 1 for node in nodes)


@pytest.mark.parametrize("function", VECTORISED + SERIAL + [counted])
def test_vectors_are_used_only_where_they_keep_the_order(function):
    assert has_vectors(run(function, 1003)) == (function not in SERIAL)


@pytest.mark.parametrize("function", SCATTERED)
def test_a_sum_that_scatters_holds_each_output(function):
    assert any(isinstance(node, tree.Hold) for node in run(function, 1003))


def test_channels_are_walked_with_their_pixels_only_if_all_are_read():
    @hotloop.kernel
    def blur(a, b):
        for i in range(1, a.shape[0] - 1):
            for j in range(1, a.shape[1] - 1):
                for c in range(a.shape[2]):
                    b[i, j, c] = a[i - 1, j, c] + a[i, j - 1, c] - a[i, j + 1, c]

    image = np.random.default_rng(0).random((9, 300, 4), np.float32)
    for a in (image, image[:, :, :3]):
        assert blur.check(a, np.zeros(a.shape, a.dtype)).linf_abs == 0


def test_outputs_are_streamed_whatever_their_alignment():
    @hotloop.kernel
    def split(x, first, second):
        for i in range(len(x)):
            first[i] = x[i] + 1
            second[i] = x[i] * 2

    x = np.arange(2**24, dtype=np.float32)
    first, second = np.zeros((2, len(x) + 16), np.float32)
    for shift in (0, 3):
        split(x, first[: len(x)], second[shift : shift + len(x)])
        assert (first[: len(x)] == x + 1).all()
        assert (second[shift : shift + len(x)] == x * 2).all()


def differences(x, y):
    down = x[1:] - x[:-1]
    y[1:-1] = down[1:] * down[:-1]


def differences_of_what_changes(x, y):
    down = x[1:] - x[:-1]
    x[:] = 2 * y
    y[1:-1] = down[1:] * down[:-1] + x[2:]


@pytest.mark.parametrize("function", [differences, differences_of_what_changes])
def test_a_cheap_temporary_is_computed_again_while_its_inputs_last(function):
    run(function, 1003)
    report = hotloop.kernel(function).explain(*np.zeros((2, 1003), np.float32))
    assert ("down is computed where it is read" in report.details()) == (function is differences)
    assert report.written.flops.adds == 1002 + 1001 * (function is not differences)


def blocked_by_hand(a, b, size):
    for ii in range(0, len(a), size):
        for jj in range(0, len(a), 32):
            for i in range(ii, min(ii + size, len(a))):
                for j in range(jj, min(jj + 32, len(a))):
                    b[i, j] += a[i, j]


def test_each_block_of_loops_blocked_by_hand_gets_vectors():
    a, b = np.random.default_rng(0).random((2, 100, 100))
    with compiling() as variants:
        assert hotloop.kernel(blocked_by_hand).check(a, b, 48).linf_abs == 0
        assert all(has_vectors(tree.nodes(variant.schedule.plan)) for variant in variants)
        assert {len(variant.nest.statements[-1].axes) for variant in variants} == {2}


def counted_up(x, y):
    i = 3
    while i <= len(x) - 4:
        y[i] = x[i]
        i += 2
        y[i - 1] = -x[i]
    return i


def counted_down(x, y):
    i = len(x)
    while i > 0:
        i -= 1
        y[i] = x[i] + i
    while i > 5:
        i -= 3
    return i


def by_ndindex(x, y):
    a, b = x[:1000].reshape(2, 5, 100), y[:1000].reshape(2, 5, 100)
    for i, j, k in np.ndindex(a.shape):
        b[i, j, k] = a[1 - i, j, k] + j


def counted_unevenly(x, y):
    i, n = 0, len(x)
    while i < n:
        if x[i] > 0:
            i += 1
            continue
        y[i] = 1
        i += 2
    while i < 2 * n:
        n -= 1
        i += 1
    return i, n


@pytest.mark.parametrize("function", [counted_up, counted_down, by_ndindex, counted_unevenly])
def test_loops_that_count_in_other_words_get_vectors(function):
    assert has_vectors(run(function, 1003)) == (function is not counted_unevenly)
