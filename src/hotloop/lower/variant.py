"""Lowering, as a list of passes: from a nest and its plan to the body of a variant."""

from collections.abc import Mapping
from copy import copy

from hotloop.analysis import sizes
from hotloop.analysis.affine import Affine, substitution
from hotloop.analysis.region import Nest
from hotloop.ir import build
from hotloop.ir.nodes import Body, Decline, Var
from hotloop.lower.buffers import with_allocations
from hotloop.lower.fields import with_fields_unrolled
from hotloop.lower.forwarding import with_forwarding
from hotloop.lower.invariants import with_invariants_ahead, with_steady_checks_ahead
from hotloop.lower.loops import Watch, generate
from hotloop.lower.moving import with_long_copies_called
from hotloop.lower.privates import with_own_temporaries
from hotloop.lower.serial import with_vector_help
from hotloop.lower.twins import with_twin_calls
from hotloop.lower.widen import widen
from hotloop.machine.description import Machine
from hotloop.plan import placing
from hotloop.plan.tree import Plan


def lower(
    nest: Nest,
    plan: Plan,
    fixed: Mapping[Var, Affine],
    machine: Machine,
    watch: Watch | None = None,
) -> Body:
    """`fixed` gives the symbols whose values are compiled in."""
    statements = placing.statements_of(nest, plan)
    hazards = copy(nest.hazards)
    hazards.found = dict(hazards.found)
    body = generate(plan, statements, fixed, hazards, watch)
    extents = (extent.substituted(fixed) for extent in nest.extents)
    trip_counts = (sizes.TYPICAL_EXTENT if e.terms else max(e.constant, 1) for e in extents)
    typical: dict[Var, float] = dict(nest.sample(trip_counts))
    for statement in statements.values():
        typical = sizes.midpoints(statement.axes, statement.domain, typical)[0] | typical
    lasting = {var for s in nest.statements for var, depth in s.scalars.items() if depth == 0}
    body = with_fields_unrolled(body)
    body = with_steady_checks_ahead(body)
    body = with_invariants_ahead(body, typical.keys())
    body = with_own_temporaries(body, lasting)
    body = with_vector_help(body, lasting, typical.keys(), machine)
    body = with_long_copies_called(body, machine)
    body = widen(body, typical, machine)
    body = with_twin_calls(body, machine)
    body = with_forwarding(body)
    body = with_allocations(body, plan, statements, nest.temporaries)
    refused = substitution(fixed)(build.op("or", nest.refused, hazards.condition()))
    return (*nest.prelude, *build.when(refused, (Decline(),)), *body, *nest.postlude)
