"""The `hotloop` command. Each subcommand is a module with `add_arguments` and `run`."""

import argparse
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from hotloop.cli import cache, explain, export, machine, profile
from hotloop.cli.errors import UsageError
from hotloop.errors import HotloopError

COMMANDS = {
    "machine": machine,
    "explain": explain,
    "export": export,
    "profile": profile,
    "cache": cache,
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see {self.prog} --help)")


class _Version(argparse.Action):
    """Looks the version up only when asked, since that takes a while."""

    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> NoReturn:
        from importlib import metadata

        try:
            print(f"hotloop {metadata.version('hotloop')}")
        except metadata.PackageNotFoundError:
            print("hotloop, from a source tree that is not installed")
        parser.exit()


def main(argv: Sequence[str] | None = None) -> int:
    try:
        return _run(list(sys.argv[1:] if argv is None else argv))
    except HotloopError as error:
        print(f"hotloop: {error}", file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # as after `| head`; the flush at exit would fail again
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except OSError as error:
        subject = f"{error.filename}: " if error.filename else ""
        print(f"hotloop: {subject}{error.strerror or error}", file=sys.stderr)
        return 1


def _run(words: list[str]) -> int:
    parser = _Parser(prog="hotloop", description="Explains, measures and exports compiled loops.")
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    subparsers = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, command in COMMANDS.items():
        subparser = subparsers.add_parser(name, help=command.__doc__, description=command.__doc__)
        subparser.set_defaults(run=command.run)
        command.add_arguments(subparser)
    if not words:
        parser.print_help()
        return 2
    options, rest = parser.parse_known_args(words)
    # argparse gives up on a list of positional arguments once an option has interrupted it.
    if hasattr(options, "specs") and not any(word.startswith("-") for word in rest):
        options.specs += rest
    elif rest:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    return int(options.run(options) or 0)
