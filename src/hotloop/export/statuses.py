"""The codes that every exported function returns."""

import re

from hotloop.export.services import ERRORS

_MEANINGS = {
    "InvalidArgument": "a pointer is NULL or a size is negative",
    "OverlappingArrays": "the workspace or a written array overlaps another",
    "WorkspaceTooSmall": "the workspace is too small",
}


def macro_of(error: str) -> str:
    """The name of the status that an exception becomes."""
    words = re.findall("[A-Z][a-z]*", error if error in ERRORS else "OtherError")
    return "_".join(["HOTLOOP", *words]).upper()


# Each macro and its message, in the order of their values.
STATUSES = {
    "HOTLOOP_OK": "success",
    **{macro_of(name): _MEANINGS.get(name, f"the kernel raised {name}") for name in ERRORS},
    macro_of("OtherError"): "the kernel raised an exception",
}
