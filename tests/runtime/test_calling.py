"""Arguments, results and the kernel object."""

import collections
import copy
import enum
import gc
import inspect
import pickle
import resource
import sys
import weakref

import numpy as np
import pytest

import hotloop

Point = collections.namedtuple("Point", "x y")


@hotloop.kernel
def identity(x):
    """Returns its argument."""
    return x


@hotloop.kernel
def total(x):
    s = 0
    for i in range(x.shape[0]):
        s += x[i]
    return s


@hotloop.kernel
def fill(x, value):
    for i in range(x.shape[0]):
        x[i] = value


def number_cells(a):
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            a[i, j] = 10 * i + j


def digits(a, /, b, c=3, *, d=4):
    return 1000 * a + 100 * b + 10 * c + d


SCALARS = [True, False, -(2**63), 2**63 - 1, 0.1, 1 - 2j, np.bool_(True), np.complex64(1 - 2j)]
SCALARS += [np.dtype(code).type(100) for code in "bhilBHILfdD"] + [np.int8(-3)]


@pytest.mark.parametrize("value", [*SCALARS, None, "text", (1, (2.5, np.float32(3)), None), ()])
def test_values_come_back_as_they_went_in(value):
    for _ in range(2):  # through Python, and then natively
        assert repr(identity(value)) == repr(value)


def test_subclasses_of_numbers_are_numbers():
    assert identity(enum.IntEnum("Colour", "RED GREEN").GREEN) == 2


def test_an_integer_beyond_64_bits_overflows():
    identity(1)
    with pytest.raises(OverflowError):
        identity(2**63)


def test_named_tuples_and_zero_dimensional_arrays():
    @hotloop.kernel
    def scaled(point, factor):
        return (point.x - point.y) * factor[()]

    assert [scaled(Point(5, 3), np.array(1.5)) for _ in range(2)] == [3, 3]
    assert scaled(collections.namedtuple("Point", "y x")(5, 3), np.array(1.5)) == -3


def test_keywords_and_defaults_stay_native(python_visits):
    f = hotloop.kernel(digits)
    assert [f(1, 2), f(1, b=2), f(1, 2, 5), f(1, d=7, b=2, c=6)] == [1234, 1234, 1254, 1267]
    assert len(python_visits) == 1
    assert f(1, **{"".join(["b"]): 9}) == 1934


@pytest.mark.parametrize(
    ("args", "kwargs"),
    [
        ((1,), {}),
        ((1, 2, 3, 4), {}),
        ((1, 2), {"b": 2}),
        ((), {"a": 1, "b": 2}),
        ((1, 2), {"e": 1}),
    ],
)
def test_bad_calls_are_type_errors(args, kwargs):
    f = hotloop.kernel(digits)
    f(1, 2)
    with pytest.raises(TypeError, match="digits"):
        f(*args, **kwargs)


def test_changed_defaults_are_seen():
    @hotloop.kernel
    def f(x=1):
        return x

    assert f() == f() == 1
    f.py_func.__defaults__ = (2,)
    assert f() == f() == 2


def test_a_number_that_must_be_constant_is_guarded(python_visits):
    @hotloop.kernel
    def pick(before, index, items, after):
        return before, items[index], after

    for index in (0, 1, 0, 1):
        assert repr(pick(7, index, (1, None), 9)) == repr((7, (1, None)[index], 9))
    assert len(python_visits) == 2


def test_byte_order():
    assert total(np.array([1, 2], "<i4")) == 3
    assert total(np.array([1, 2], ">i4")) == 3


def test_read_only_arrays_can_be_read_but_not_written():
    fill(np.zeros(8, "f4"), 1.0)
    frozen = np.frombuffer(bytes(32), "f4")
    for _ in range(2):
        with pytest.raises(ValueError, match="read-only"):
            fill(frozen, 1.0)
    assert total(frozen) == 0


def test_layouts():
    f = hotloop.kernel(number_cells)
    records = np.zeros((2, 3), [("t", "u1"), ("v", "<f8")])
    views = [np.zeros((2, 3)), np.zeros((2, 3), order="F"), np.zeros((2, 6))[::-1, ::2]]
    for view in [*views, np.zeros((2, 5))[:, :3], records["v"]] * 2:
        view[...] = -1
        f(view)
        assert view.tolist() == [[0, 1, 2], [10, 11, 12]]


def test_short_axes_add_no_signatures(python_visits):
    f = hotloop.kernel(number_cells)
    row = np.zeros(4)
    for array in (np.zeros((4, 4)), row[:, None], row[None], np.zeros((0, 4)), row[None].T):
        f(array)
    assert len(python_visits) == 1


def test_memory_maps_are_arrays(tmp_path):
    mapped = np.memmap(tmp_path / "data", "f8", "w+", shape=4)
    for value in (1.0, 2.0):
        fill(mapped, value)
        assert total(mapped) == 4 * value


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: np.ma.array([1.0]), "MaskedArray"),
        (lambda: np.matrix([1.0]), "matrix"),
        (lambda: [1.0], "np.asarray"),
        (lambda: np.zeros(1, object), "array of object"),
        (lambda: np.zeros(1, "M8[s]"), "datetime64"),
        (lambda: np.longdouble(1), "scalar of"),
        (lambda: hotloop.ArraySpec(3, "f8"), "ArraySpec"),
        (lambda: tuple(range(1000)), "at most"),
        (lambda: (np.zeros(1),) * 200, "at most"),
    ],
)
def test_unsupported_values_are_refused_by_name(make, words):
    total(np.ones(1))
    with pytest.raises(hotloop.CompileError, match=words):
        total(make())


def test_returned_arrays_own_their_memory():
    @hotloop.kernel
    def halves(n):
        x = np.zeros(n)
        for i in range(n):
            x[i] = i
        return x[: n // 2], x[n // 2 :]

    for n in (0, 6, 100_000):
        low, high = halves(n)
        del low
        halves(n)[1][:] = -1
        assert np.array_equal(high, np.arange(n // 2, n))


def test_reused_memory_is_zeroed():
    @hotloop.kernel
    def zeros(n):
        return np.zeros(n)

    for n in (10, 100_000):
        zeros(n)[:] = 1
        assert not zeros(n).any()
    with pytest.raises(MemoryError):
        zeros(2**55)


def test_a_returned_view_keeps_its_base_alive_and_its_protection():
    @hotloop.kernel
    def tail(x):
        return x[1:]

    x = np.arange(4.0)
    alive = weakref.ref(x)
    view = tail(x)
    assert identity(x) is x
    del x
    assert alive() is not None and view.tolist() == [1, 2, 3] and view.flags.writeable
    del view
    assert alive() is None
    assert not tail(np.frombuffer(bytes(32))).flags.writeable


def test_returns_may_differ_in_kind():
    @hotloop.kernel
    def first_negative(x):
        for i in range(x.shape[0]):
            if x[i] < 0:
                return i, x[i]
        return None

    assert first_negative(np.array([1.0, -2.0])) == (1, -2.0)
    assert first_negative(np.ones(2)) is None


def test_a_local_exception_class_is_raised():
    class Negative(Exception):
        pass

    @hotloop.kernel
    def check(x):
        if x < 0:
            raise Negative("{below} zero")

    check(1)
    with pytest.raises(Negative, match=r"^\{below\} zero$"):
        check(-1)


def test_calls_leak_no_references():
    hidden = np.ones(3)

    @hotloop.kernel
    def f(x, i):
        return x, x[1:], hidden[i]

    x = np.ones(3)
    f(x, 0)
    watched = (x, hidden, x.dtype)
    gc.collect()
    before = list(map(sys.getrefcount, watched))
    for _ in range(100):
        f(x, i=0)
        with pytest.raises(IndexError):
            f(x, 3)
    gc.collect()
    assert list(map(sys.getrefcount, watched)) == before


def test_a_dropped_kernel_is_collected():
    f = hotloop.kernel(digits)
    f(1, 2)
    alive = weakref.ref(f)
    del f
    gc.collect()
    assert alive() is None


def test_a_kernel_looks_like_its_function():
    assert (identity.__name__, identity.__doc__) == ("identity", "Returns its argument.")
    assert inspect.signature(hotloop.kernel(digits)) == inspect.signature(digits)
    assert hotloop.kernel(math="exact")(identity).py_func is identity.py_func


def test_bad_decorations():
    with pytest.raises(ValueError, match="exact"):
        hotloop.kernel(math="quick")
    with pytest.raises(TypeError, match="function"):
        hotloop.kernel(len)
    with pytest.raises(TypeError, match="fast_math"):
        hotloop.kernel(fast_math=True)


def test_pickling():
    assert pickle.loads(pickle.dumps(total)) is total
    assert copy.deepcopy(total) is total
    again = pickle.loads(pickle.dumps(hotloop.kernel(digits, math="exact")))
    assert (again(1, 2), again.math) == (1234, "exact")


def test_cloudpickle_sends_a_script_kernel_by_value(run_script, tmp_path):
    run_script(
        """
        import cloudpickle, pickle

        @hotloop.kernel
        def factorial(n):
            return 1 if n < 2 else n * factorial(n - 1)

        assert pickle.loads(pickle.dumps(factorial)) is factorial
        with open(os.environ["TARGET"], "wb") as file:
            cloudpickle.dump(factorial, file)
        """,
        TARGET=tmp_path / "sent",
    )
    assert pickle.loads((tmp_path / "sent").read_bytes())(5) == 120


def test_an_array_spec_stands_for_an_array():
    array, spec = np.zeros(1000, "f4"), hotloop.ArraySpec(1000, "f4")
    assert fill.source("llvm", spec, value=1.0) == fill.source("llvm", array, 1.0)
    assert str(fill.explain(spec, 1.0)) == str(fill.explain(array, 1.0))
    assert not array.any()


def test_large_arrays_are_reused_within_a_call():
    @hotloop.kernel
    def stepped(u, steps):
        for _ in range(steps):
            u = u + 1
        return u

    def page_faults(steps):
        before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
        assert (stepped(u, steps)[::1000] == steps).all()
        return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before

    u = np.zeros(9 << 20)
    page_faults(3)
    assert page_faults(20) < 4 * page_faults(2) + 100
