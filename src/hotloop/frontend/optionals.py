"""Values that are None on some paths, as after `previous = None` ahead of a loop."""

from hotloop.frontend import casts
from hotloop.frontend.builder import Builder
from hotloop.frontend.values import UNBOUND, MaybeNone, Value, like


def required(b: Builder, value: Value) -> Value:
    """The value for a use that None cannot serve."""
    if not isinstance(value, MaybeNone):
        return value
    message = "None was used where a number or an array is needed"
    if value.value is UNBOUND:
        b.fail("TypeError", message)
    b.check(casts.negate(casts.truth(b, value.is_set)), "TypeError", message)
    return value.value


def all_required(b: Builder, value: Value) -> Value:
    if isinstance(value, tuple) and first_within(value):
        return like(value, [all_required(b, item) for item in value])
    return required(b, value)


def first_within(value: Value) -> MaybeNone | None:
    if isinstance(value, tuple):
        return next(filter(None, map(first_within, value)), None)
    return value if isinstance(value, MaybeNone) else None


def decided(value: Value, optional: MaybeNone, outcome: Value) -> Value:
    """`value` with `outcome` in the place of `optional`."""
    if isinstance(value, tuple):
        return like(value, [decided(item, optional, outcome) for item in value])
    return outcome if value is optional else value
