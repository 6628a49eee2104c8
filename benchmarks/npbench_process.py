"""Runs one version of one NPBench kernel in this process, and prints what happened as JSON.

python -m benchmarks.npbench_process CHECKOUT KERNEL PRESET VERSION
"""

import copy
import importlib.util
import json
import sys
import time
import warnings
from pathlib import Path

import numpy as np

TIMED_SECONDS = 0.3
LONGEST_SECONDS = 5
FEWEST_CALLS = 4  # an early one may compile for its exact shape, or fault its pages in
MOST_CALLS = 50


def load(path):
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def arguments(info, stem, preset):
    values = dict(info["parameters"][preset])
    if setup := info.get("init"):
        initialise = getattr(load(Path(f"{stem}.py")), setup["func_name"])
        made = initialise(*[values[name] for name in setup["input_args"]])
        names = setup["output_args"]
        values.update(zip(names, made if len(names) > 1 else [made], strict=False))
    return [values[name] for name in info["input_args"]]


def timed_call(function, args):
    """The seconds taken, and every result and argument afterwards."""
    args = copy.deepcopy(args)
    start = time.perf_counter()
    result = function(*args)
    seconds = time.perf_counter() - start
    results = result if isinstance(result, tuple) else () if result is None else (result,)
    return seconds, [*results, *args]


def best_call(function, args):
    times = []
    while len(times) < MOST_CALLS and sum(times) < LONGEST_SECONDS:
        if len(times) >= FEWEST_CALLS and sum(times) >= TIMED_SECONDS:
            break
        seconds, outputs = timed_call(function, args)
        times.append(seconds)
    return min(times), outputs


def difference(got, expected):
    """The largest relative error of any output, in the 2-norm. Infinite for another type."""
    if len(got) != len(expected):
        return np.inf
    worst = 0.0
    for pair in zip(got, expected, strict=True):
        ours, theirs = map(np.asarray, pair)
        if (ours.dtype, ours.shape) != (theirs.dtype, theirs.shape):
            return np.inf
        differs = (ours != theirs) & ~(np.isnan(ours) & np.isnan(theirs))
        if differs.any():
            ours, theirs = ours.astype(complex), theirs.astype(complex)
            scale = np.linalg.norm(theirs[np.isfinite(theirs)])
            error = np.linalg.norm(ours[differs] - theirs[differs]) / scale
            worst = max(worst, float(error) if np.isfinite(error) else np.inf)
    return worst


def nudged(args):
    """Each floating-point array, one unit in the last place higher."""
    is_real = [isinstance(arg, np.ndarray) and arg.dtype.kind == "f" for arg in args]
    return [np.nextafter(a, np.inf) if real else a for a, real in zip(args, is_real, strict=True)]


def measure(checkout, kernel, preset, version):
    info = json.loads((checkout / "bench_info" / f"{kernel}.json").read_text())["benchmark"]
    stem = checkout / "npbench" / "benchmarks" / info["relative_path"] / info["module_name"]
    args = arguments(info, stem, preset)
    plain = getattr(load(Path(f"{stem}_numpy.py")), info["func_name"])
    if version == "hotloop":
        import hotloop

        function = hotloop.kernel(plain)
    elif (path := Path(f"{stem}_{version}.py")).exists():
        function = getattr(load(path), info["func_name"])
    else:
        return {"failure": "no such version"}
    try:
        first_seconds, first_outputs = timed_call(function, args)
    except Exception as error:
        return {"failure": f"{type(error).__name__}: {str(error).strip().splitlines()[0]}"}
    seconds, outputs = best_call(function, args)
    measured = {"first_seconds": first_seconds, "seconds": seconds}
    if version == "hotloop":
        measured["numpy_seconds"], expected = best_call(plain, args)
        measured["error"] = max(difference(got, expected) for got in (first_outputs, outputs))
        measured["allowed_error"] = info.get("norm_error", info.get("rtol", 1e-5))
        if measured["error"] > measured["allowed_error"]:
            measured["sensitivity"] = difference(timed_call(plain, nudged(args))[1], expected)
    return measured


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(json.dumps(measure(Path(sys.argv[1]), *sys.argv[2:])))
