"""The programs in examples/host, built and run as its README says."""

import os
import runpy
import shutil
from pathlib import Path

import pytest
from callers import STRICT, run

EXPECTED = f"""\
Bell pair
  |00> 0.707107 + 0.000000i
  |11> 0.707107 + 0.000000i
  the last qubit is 1 with probability 0.500000
GHZ state
  |{"0" * 20}> 0.707107 + 0.000000i
  |{"1" * 20}> 0.707107 + 0.000000i
  the last qubit is 1 with probability 0.500000
"""


@pytest.fixture(scope="module")
def example(tmp_path_factory, find_program):
    find_program("cc")
    folder = tmp_path_factory.mktemp("example") / "host"
    ignored = shutil.ignore_patterns("bin", "obj", "build")
    shutil.copytree(Path(__file__).parents[2] / "examples" / "host", folder, ignore=ignored)
    runpy.run_path(str(folder / "simulator.py"))["build"](folder / "build")
    return folder


def test_from_c(example):
    linking = "-Lbuild", "-lqsim", "-lm", f"-Wl,-rpath,{example}/build"
    run("cc", *STRICT, "main.c", "-Ibuild", *linking, "-o", "build/ghz", cwd=example)
    assert run(example / "build" / "ghz") == EXPECTED


def test_from_c_sharp(example, find_program):
    quiet = [
        "CLI_TELEMETRY_OPTOUT",
        "NOLOGO",
        "CLI_WORKLOAD_UPDATE_NOTIFY_DISABLE",
        "SYSTEM_GLOBALIZATION_INVARIANT",
    ]
    environment = os.environ | {f"DOTNET_{name}": "true" for name in quiet}
    environment |= {
        "DOTNET_CLI_HOME": str(example.parent),
        "DOTNET_GENERATE_ASPNET_CERTIFICATE": "false",
    }
    command = find_program("dotnet"), "run", "--disable-build-servers"
    assert run(*command, cwd=example, env=environment) == EXPECTED
