"""Run a script or a TensorFlow Lite model, and show where the time went."""

import argparse
import runpy
import sys
import traceback
from collections.abc import Callable
from pathlib import Path

from hotloop.cli.errors import UsageError
from hotloop.cli.sources import by_suffix
from hotloop.kernel import Kernel


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="SCRIPT.py|MODEL.tflite")
    parser.add_argument("args", nargs=argparse.REMAINDER, metavar="ARGS", help="for the script")


def run(options: argparse.Namespace) -> int:
    return by_suffix(_RUNNERS, options.file)(options.file, options.args)


def _model(path: Path, args: list[str]) -> int:
    """On random inputs: no layer's time depends on the values."""
    import numpy as np

    from hotloop import tflite

    if args:
        raise UsageError(f"a model takes no arguments: {' '.join(args)}")
    model, rng = tflite.load(path), np.random.default_rng(0)
    print(model.profile(*(rng.integers(0, 128, p.shape).astype(p.dtype) for p in model.inputs)))
    return 0


def _watched_script(path: Path, args: list[str]) -> int:
    watched = Kernel._watched = {}
    try:
        return _script(path, args)
    finally:
        Kernel._watched = None
        profiles = [each for profiler in watched.values() if (each := profiler.take()).calls]
        profiles.sort(key=lambda profile: -profile.seconds)
        print("", "\n\n".join(map(str, profiles)) or "No kernel was called.", sep="\n")


def _script(path: Path, args: list[str]) -> int:
    """As `python` would run it, and with the same exit status."""
    sys.argv = [str(path), *args]
    sys.path.insert(0, str(path.resolve().parent))
    try:
        runpy.run_path(str(path), run_name="__main__")
    except Exception as error:
        frames = error.__traceback__
        while frames and frames.tb_frame.f_code.co_filename != str(path):
            frames = frames.tb_next
        traceback.print_exception(type(error), error, frames)
        return 1
    return 0


_RUNNERS: dict[str, Callable[[Path, list[str]], int]] = {".py": _watched_script, ".tflite": _model}
