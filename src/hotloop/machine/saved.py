"""Measurements that users keep across releases: JSON files, each with a format number."""

import contextlib
import hashlib
import os
import warnings
from pathlib import Path
from typing import Any

from hotloop.errors import HotloopError
from hotloop.limits import MAX_SAVED_FILE_BYTES
from hotloop.machine.description import Machine


def folder() -> Path:
    """Apart from compiled code, which may be deleted at any time."""
    if path := os.environ.get("HOTLOOP_DATA_DIR"):
        return Path(path).expanduser().absolute()
    if path := os.environ.get("HOTLOOP_CACHE_DIR"):
        return Path(path).expanduser().absolute() / "measured"
    import platformdirs

    return platformdirs.user_data_path("hotloop")


def hardware_name(machine: Machine) -> str:
    """Tells machines apart by facts that no release of hotloop or LLVM would state differently."""
    architecture = machine.target.triple.partition("-")[0]
    sizes = [cache.size_bytes for cache in machine.caches]
    facts = f"{machine.target.cpu} {machine.cores} {machine.vector_bytes} {sizes}"
    return f"{architecture}-{hashlib.sha256(facts.encode()).hexdigest()[:12]}"


def _read(path: Path) -> Any:
    import json

    if path.stat().st_size > MAX_SAVED_FILE_BYTES:
        raise ValueError(f"it is larger than {MAX_SAVED_FILE_BYTES >> 20} MiB")
    try:
        return json.loads(path.read_bytes())
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def load(path: Path, newest_format: int) -> dict[str, Any]:
    """The file's record. It is empty if there is none, and with a warning if it is unreadable."""
    try:
        record = _read(path)
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, ValueError) as error:
        warnings.warn(f"hotloop is ignoring {path}: {error}", stacklevel=1)
        return {}
    if not isinstance(record, dict) or record.get("format") not in range(1, newest_format + 1):
        reason = f"this release reads formats up to {newest_format}"
        warnings.warn(f"hotloop is ignoring {path}: {reason}", stacklevel=1)
        return {}
    return record


def store(path: Path, file_format: int, record: dict[str, Any]) -> None:
    import json

    with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
        if _read(path)["format"] > file_format:
            raise HotloopError(f"{path} is from a later release of hotloop: move it away first")
    partial = path.with_suffix(f".{os.urandom(6).hex()}.partial")
    try:
        # The first may be the cache, which is used only if it is private.
        for parent in (folder().parent, folder(), path.parent):
            parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        partial.write_text(json.dumps({"format": file_format, **record}, indent=2) + "\n")
        partial.replace(path)
    except OSError as error:
        with contextlib.suppress(OSError):
            partial.unlink()
        raise HotloopError(
            f"cannot write {path}: {error.strerror}; set HOTLOOP_DATA_DIR to a folder of your own"
        ) from None
