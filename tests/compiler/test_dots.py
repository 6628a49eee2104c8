"""Sums of narrow integer products are exact, and get the target's dot instructions."""

from dataclasses import replace

import numpy as np
import pytest

import hotloop
from hotloop import machine, report
from hotloop.machine.description import Target
from hotloop.plan import tree
from hotloop.plan.tree import Tile
from hotloop.report.survey import visits


def in_a_scalar(a, b, c):
    for i in range(a.shape[0]):
        for j in range(b.shape[1]):
            total = np.int32(0)
            for k in range(a.shape[1]):
                total += np.int32(a[i, k]) * np.int32(b[k, j])
            c[i, j] += total


def in_place(a, b, c):
    for i in range(a.shape[0]):
        for j in range(b.shape[1]):
            for k in range(a.shape[1]):
                c[i, j] += np.int32(a[i, k]) * np.int32(b[k, j])


def row_by_row(a, b, c):
    for i in range(a.shape[0]):
        for k in range(a.shape[1]):
            factor = np.int32(a[i, k])
            for j in range(b.shape[1]):
                c[i, j] += factor * np.int32(b[k, j])


def inner(a, b, zero_point, start, stop):
    total = np.int32(0)
    for k in range(start, stop):
        total += (np.int32(a[k]) - np.int32(zero_point)) * np.int32(b[k])
    return total


def extremes(rng, shape, dtype):
    info = np.iinfo(dtype)
    values = rng.integers(info.min, info.max, shape, dtype, endpoint=True)
    return np.where(
        rng.random(shape) < 0.5, rng.choice([info.min, info.max], shape), values
    ).astype(dtype)


@pytest.mark.parametrize(
    ("function", "left", "right", "order"),
    [
        (in_a_scalar, "u1", "i1", "C"),
        (in_a_scalar, "i1", "i1", "F"),
        (in_place, "i1", "u1", "F"),
        (in_place, "i2", "i2", "C"),
        (in_place, "u2", "i1", "C"),
        (row_by_row, "u1", "u1", "C"),
    ],
)
def test_products_are_exact(function, left, right, order, guarded):
    rng, compiled = np.random.default_rng(0), hotloop.kernel(function)
    for m, n, k in [(33, 70, 0), (33, 70, 1), *((33, 70, k) for k in range(100, 104))]:
        a = guarded(extremes(rng, (m, k), left))
        b = guarded(extremes(rng, (k, n) if order == "C" else (n, k), right))
        b, c = b if order == "C" else b.T, np.ones((m, n), np.int32)
        compiled(a, b, c)
        np.testing.assert_array_equal(c, (1 + a.astype(np.int64) @ b).astype(np.int32))


def test_pairs_do_not_saturate(machine_shape):
    c = np.zeros((20, 40), np.int32)
    hotloop.kernel(in_place)(np.full((20, 64), 255, np.uint8), np.full((64, 40), 127, np.int8), c)
    assert (c == 2072640).all()


def test_bounds_keep_their_meaning():
    rng, compiled = np.random.default_rng(1), hotloop.kernel(inner)
    a, b = extremes(rng, 301, "i1"), extremes(rng, 301, "i1")
    for start, stop in [(0, 301), (3, 300), (-7, 40), (9, 2), (5, 5), (300, 301)]:
        arguments = a, b, np.int8(-128), start, stop
        assert compiled(*arguments) == inner(*arguments)
    with pytest.raises(IndexError):
        compiled(a, b, np.int8(0), 0, 302)


@pytest.mark.parametrize(
    ("preset", "more_features", "left", "instruction"),
    [
        ("skylake-avx512", ",+avx512vnni", "u1", "vpdpbusd"),
        ("skylake-avx512", "", "u1", "vpmaddwd"),
        ("zen3", "", "i1", "vpmaddwd"),
        ("neoverse-n1", "", "i1", "sdot"),
    ],
)
def test_each_target_gets_its_instruction(preset, more_features, left, instruction):
    described = machine.resolve(preset)
    triple, cpu, features = described.target
    described = described._replace(target=Target(triple, cpu, features + more_features))
    specs = [hotloop.ArraySpec((256, 256), dtype) for dtype in (left, "i1", "i4")]
    with hotloop.kernel(in_place)._dispatcher.compilation(specs, {}, described) as found:
        assert instruction in report.source(found[0], "asm", found[1])


@pytest.mark.parametrize("rows", [16, 32])
def test_bytes_are_flipped_in_vectors_when_b_is_transposed(rows):
    described = machine.resolve("skylake-avx512")
    triple, cpu, features = described.target
    target = Target(triple, cpu, features + ",+avx512vnni")
    described = described._replace(target=target, add_units=2, issue_width=8)  # as Zen 5 has
    a, c = np.empty((rows, 1024), "i1"), np.empty((rows, 1024), "i4")
    arguments = a, np.empty((1024, 1024), "i1").T, c
    with hotloop.gemm._dispatcher.compilation(arguments, {}, described) as found:
        variant = max((v.variant for v in visits(*found)), key=lambda v: len(v.key.classes))
        hot = replace(variant, key=variant.key._replace(exact=(rows, None, None)))
        tiles = [node for node in tree.nodes(hot.schedule.plan) if isinstance(node, Tile)]
    assert [tile.axis.name[0] for tile in tiles if tile.steps[0].lanes > 1] in (["j"], ["k"])


def narrowed(wide, narrow):
    for i in range(40):
        for j in range(17):
            total = np.int32(0)
            for k in range(5):
                total += wide[i, k] * wide[k, j]
            narrow[i, j] = np.int8(total)


def test_a_last_lane_by_itself_is_stored_at_its_own_width():
    wide = extremes(np.random.default_rng(2), (40, 17), "i4")
    narrow, expected = np.full((2, 40, 24), 7, np.int8)
    expected[:, :17] = (wide[:, :5] @ wide[:5]).astype(np.int8)
    hotloop.kernel(narrowed)(wide, narrow)
    np.testing.assert_array_equal(narrow, expected)
