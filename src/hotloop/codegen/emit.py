"""Turns IR functions into the text of an LLVM module."""

from collections.abc import Sequence
from dataclasses import replace

from hotloop.codegen import appending, arithmetic, selecting, traits
from hotloop.codegen.aliasing import Aliasing
from hotloop.codegen.blocks import allocate, with_small_blocks_on_stack
from hotloop.codegen.expressions import address, evaluate, store
from hotloop.codegen.frames import pack, unpack, words
from hotloop.codegen.objects import NEEDS_FEW_PASSES
from hotloop.codegen.pairs import with_paired_gathers
from hotloop.codegen.polling import poll
from hotloop.codegen.selecting import with_terms_selected
from hotloop.codegen.variants import find_variant, recall_variant
from hotloop.codegen.writer import Module, Value, Writer, llvm_type
from hotloop.ir import services, walk
from hotloop.ir.build import TRUE
from hotloop.ir.nodes import (
    Allocate,
    Assign,
    Body,
    Call,
    Decline,
    Exit,
    For,
    Forever,
    Function,
    If,
    ParallelFor,
    Prefetch,
    Raise,
    RunVariant,
    Scope,
    Stmt,
    Store,
    Var,
)
from hotloop.ir.types import BOOL, I32, I64, Type
from hotloop.limits import MAX_RECURSION_DEPTH

ENTRY_SYMBOL = "hotloop_run"
LIGHT_LOOP_COPIES = 4
MAX_INLINED_SPECIALS = 4  # calls to one special function; beyond that the code grows too long
# Without the width, LLVM halves 512-bit vectors on some Intel CPUs.
ATTRIBUTES = 'nounwind "min-legal-vector-width"="512"'


def module_text(
    functions: Sequence[Function],
    has_fma: bool = True,
    is_tuned: bool = False,
    dot_lanes: dict[str, int] | None = None,
) -> str:
    """The first function is the entry, and the others are what it calls.

    `is_tuned` says that no loop is left for LLVM to improve.
    """
    module = Module(None if is_tuned else Aliasing(functions))
    module.has_fma = has_fma
    module.dot_lanes = dot_lanes or {}
    entry, *others = functions
    _Emitter(module).entry(entry)
    for function in others:
        _Emitter(module).internal(function)
    defined: set[tuple[str, Type]] = set()
    while pending := [key for key in module.special_functions if key not in defined]:
        for name, type in pending:
            defined.add((name, type))
            inlined = (
                type.lanes > 1 and module.special_functions[name, type] <= MAX_INLINED_SPECIALS
            )
            from hotloop import mathlib  # most kernels never need it

            function = mathlib.function(name, type, has_fma)
            _Emitter(module, polls=False).special(name, function, inlined)
    return NEEDS_FEW_PASSES * is_tuned + module.text()


def _symbol(name: str) -> str:
    return f'@"function.{name.encode().hex()}"'


class _Emitter:
    def __init__(self, module: Module, polls: bool = True) -> None:
        self.out = Writer(module)
        self.polls = polls
        self.depth = "0"
        self.is_cold = False  # whether the current statement seldom runs
        self.loops = 0  # how many are around the current statement
        self.on_decline = f"ret i32 {services.DECLINED}"
        self.labels: dict[str, str] = {}

    def entry(self, function: Function) -> None:
        unpack(self.out, "%frame", function.params)
        self.body(with_small_blocks_on_stack(function.body))
        pack(self.out, "%frame", function.results, len(function.params))
        self.succeed(f"i32 @{ENTRY_SYMBOL}(ptr noalias %frame, ptr %context)")

    def internal(self, function: Function) -> None:
        out, self.depth = self.out, "%depth"
        params = ["ptr %frame", "ptr %context", "i64 %depth", *self.bind(function.params)]
        shallow = out.effect(f"icmp ult i64 %depth, {MAX_RECURSION_DEPTH}", BOOL)
        out.require(shallow, out.failure("RecursionError", "maximum recursion depth exceeded"))
        self.body(function.body)
        pack(self.out, "%frame", function.results)
        self.succeed(f"internal i32 {_symbol(function.name)}({', '.join(params)})")

    def special(self, name: str, function: Function, inlined: bool) -> None:
        params = ", ".join(self.bind(function.params))
        self.body(function.body)
        result = self.out.read(function.results[0])
        self.out.line(f"ret {result}")
        header = f"{llvm_type(result.type)} {arithmetic.special_symbol(name, result.type)}"
        hint = "alwaysinline" if inlined else "noinline speculatable willreturn memory(none)"
        self.out.finish(f"internal {header}({params}) {hint} {ATTRIBUTES}", returns_status=False)

    def succeed(self, header: str) -> None:
        if self.out.has_streamed:  # other threads see such stores in no order until then
            self.out.line("fence seq_cst")
        self.out.line(f"ret i32 {services.OK}")
        self.out.finish(f"{header} {ATTRIBUTES}")

    def bind(self, params: Sequence[Var]) -> list[str]:
        values = [Value(f"%param{position}", var.type) for position, var in enumerate(params)]
        for var, value in zip(params, values, strict=True):
            self.out.write(var, value)
        return [str(value) for value in values]

    def body(self, body: Body) -> None:
        for stmt in with_paired_gathers(self.out, body):
            self.statement(stmt)

    def statement(self, stmt: Stmt) -> None:
        out = self.out
        match stmt:
            case Assign():
                out.write(stmt.target, evaluate(out, stmt.value))
            case Store():
                store(out, stmt.target, evaluate(out, stmt.value), stmt.streams)
            case If() if straight := with_terms_selected(stmt) or appending.without_branch(stmt):
                self.body(straight)
            case If() if found := selecting.selection(stmt):
                self.selection(stmt, found)
            case If():
                self.branches(evaluate(out, stmt.condition), stmt)
            case For(independent=True):
                self.parallel_loop(ParallelFor(stmt.var, stmt.stop, stmt.body), holds_regions=True)
            case For():
                self.counted_loop(stmt)
            case Forever():
                self.endless_loop(stmt)
            case Scope():
                done = self.labels[stmt.label] = out.fresh("left")
                self.arm(stmt.body, done)
                self.join(done, stmt.body)
            case Exit():
                self.leave(f"br label %{self.labels[stmt.label]}")
            case Raise():
                values = [evaluate(out, value) for value in stmt.values]
                self.leave(f"br label %{out.failure(stmt.error, stmt.message, values)}")
            case Decline():
                self.leave(self.on_decline)
            case Allocate():
                allocate(out, stmt)
            case Call():
                self.call(stmt)
            case Prefetch():
                args = (address(out, stmt.target), "i32 0", f"i32 {4 - stmt.level}", "i32 1")
                out.line(out.declare("llvm.prefetch.p0", "void", args))
            case ParallelFor():
                self.parallel_loop(stmt)
            case RunVariant():
                self.run_variant(stmt)

    def leave(self, terminator: str) -> None:
        self.out.line(terminator)
        self.out.begin(self.out.fresh("unreachable"))

    def arm(self, body: Body, then: str) -> None:
        with self.out.conditional():
            self.body(body)
        self.out.jump(then)

    def join(self, label: str, *bodies: Body) -> None:
        self.out.begin(label)
        self.out.forget(var for body in bodies for var in walk.variables_set(body))

    def branches(self, condition: Value, stmt: If) -> None:
        out, was_cold = self.out, self.is_cold
        yes, done = out.fresh("then"), out.fresh("endif")
        no = out.fresh("else") if stmt.otherwise else done
        if traits.is_rare(stmt):
            out.branch(arithmetic.binary(out, "xor", condition, 1), no, yes, likely=True)
        else:
            out.branch(condition, yes, no, likely=traits.is_usual(stmt))
        with out.side(yes, done):
            self.body(stmt.then)
        if stmt.otherwise:
            self.is_cold |= traits.is_usual(stmt)
            with out.side(no, done):
                self.body(stmt.otherwise)
            self.is_cold = was_cold
        self.join(done, (stmt,))

    def selection(self, stmt: If, found: selecting.Selection) -> None:
        out = self.out
        condition = evaluate(out, stmt.condition)
        if found.is_safe == TRUE:
            selecting.select(out, condition, found.arms)
            return
        safe, risky, done = out.fresh("safe"), out.fresh("risky"), out.fresh("selected")
        out.branch(evaluate(out, found.is_safe), safe, risky, likely=True)
        with out.side(safe, done):
            selecting.select(out, condition, found.arms)
        with out.side(risky, done):
            self.branches(condition, stmt)
        self.join(done, (stmt,))

    def counted_loop(self, loop: For) -> None:
        out = self.out
        start, stop = evaluate(out, loop.start), evaluate(out, loop.stop)
        top, latch, done = out.fresh("for"), out.fresh("next"), out.fresh("endfor")
        following = out.fresh("%following")
        before = out.block
        if traits.is_sure_to_run(loop):
            out.jump(top)
        else:
            out.branch(arithmetic.compare(out, "lt", start, stop), top, done)
        self.join(top, loop.body)
        with out.conditional():
            counter = out.effect(f"phi i64 [{start.text}, %{before}], [{following}, %{latch}]", I64)
            out.write(loop.var, counter)
            self.loop_body(loop)
            if not traits.ends_soon(loop):
                self.poll()
        out.jump(latch)
        out.begin(latch)
        out.line(f"{following} = add nsw {counter}, {loop.step}")
        goes_on = out.effect(f"icmp slt i64 {following}, {stop.text}", BOOL)
        hint = ""
        if traits.is_worth_unrolling(loop):
            hint = f", !llvm.loop {out.module.unrolling()}"
        elif not self.is_cold and traits.is_light(loop, self.loops > 0) and traits.ends_soon(loop):
            hint = f", !llvm.loop {out.module.unrolling(LIGHT_LOOP_COPIES)}"
        out.line(f"br {goes_on}, label %{top}, label %{done}{hint}")
        self.join(done, loop.body)

    def endless_loop(self, loop: Forever) -> None:
        top = self.out.fresh("forever")
        self.out.jump(top)
        self.join(top, loop.body)
        with self.out.conditional():
            self.loop_body(loop)
            if not traits.runs_out(loop):
                self.poll()
        self.leave(f"br label %{top}")

    def loop_body(self, loop: For | Forever) -> None:
        self.loops += 1
        self.body(loop.body)
        self.loops -= 1

    def poll(self) -> None:
        if self.polls:
            poll(self.out)

    def call(self, stmt: Call) -> None:
        out = self.out
        args = [evaluate(out, arg) for arg in stmt.args]
        if stmt.function == "show":
            text = f"ptr {out.module.string(stmt.text)}"
            out.require_ok(out.service("show", "i32", text, words(out, args), f"i64 {len(args)}"))
        elif stmt.function == "memcpy":
            out.line(out.declare("llvm.memcpy.p0.p0.i64", "void", (*args, "i1 false")))
        elif stmt.function in services.CALLABLE and stmt.results:
            (result,) = stmt.results
            call = out.service(stmt.function, llvm_type(result.type), *args)
            out.write(result, out.effect(call, result.type))
        elif stmt.function in services.CALLABLE:
            out.line(out.service(stmt.function, "void", *args))
        else:
            self.poll()
            frame = out.stack(8 * len(stmt.results))
            depth = out.effect(f"add i64 {self.depth}, 1", I64)
            texts = ", ".join(map(str, (f"ptr {frame}", "ptr %context", depth, *args)))
            out.require_ok(f"call i32 {_symbol(stmt.function)}({texts})")
            unpack(out, frame, stmt.results)

    def parallel_loop(self, loop: ParallelFor, holds_regions: bool = False) -> None:
        """A lone task that holds regions is a plain call, which leaves the threads to them."""
        out = self.out
        shared = [var for var in walk.variables_read(loop.body) if var in out.assigned]
        shared = [var for var in shared if var != loop.var and var.type.lanes == 1]
        task = _Emitter(out.module)
        unpack(task.out, "%frame", shared)
        task.out.write(loop.var, Value("%task", I64))
        task.body(loop.body)
        name = f"@task{len(out.module.definitions)}"
        task.succeed(f"internal i32 {name}(ptr noalias %frame, ptr %context, i64 %task) noinline")
        frame = out.stack(8 * len(shared))
        pack(out, frame, shared)
        tasks = evaluate(out, loop.tasks)
        alone, several, done = out.fresh("alone"), out.fresh("several"), out.fresh("endtasks")
        if holds_regions:
            out.branch(arithmetic.compare(out, "eq", tasks, 1), alone, several)
            out.begin(alone)
            out.require_ok(f"call i32 {name}(ptr {frame}, ptr %context, i64 0)")
            out.jump(done)
            out.begin(several)
        out.require_ok(out.service("parallel_for", "i32", f"ptr {name}", f"ptr {frame}", tasks))
        out.jump(done)
        out.begin(done)

    def run_variant(self, stmt: RunVariant) -> None:
        out = self.out
        if stmt.shortcut:
            declined, done = out.fresh("declined"), out.fresh("endshortcut")
            outer, self.on_decline = self.on_decline, f"br label %{declined}"
            self.arm(stmt.shortcut, done)
            self.on_decline = outer
            out.begin(declined)
            self.arm((replace(stmt, shortcut=()),), done)
            self.join(done, (stmt,), stmt.shortcut)
            return
        key = [evaluate(out, expr) for expr in stmt.key]
        code = (recall_variant if self.loops else find_variant)(out, stmt, key)
        frame = out.stack(8 * (len(stmt.args) + len(stmt.results)))
        pack(out, frame, stmt.args)
        status = out.effect(f"call i32 {code.text}(ptr {frame}, ptr %context)", I32)
        ran, unusual, done = out.fresh("ran"), out.fresh("unusual"), out.fresh("endsite")
        out.branch(out.effect(f"icmp eq {status}, {services.OK}", BOOL), ran, unusual, likely=True)
        out.begin(unusual)
        out.require(out.effect(f"icmp eq {status}, {services.DECLINED}", BOOL), "failed")
        self.arm(stmt.fallback, done)
        with out.side(ran, done):
            unpack(out, frame, stmt.results, len(stmt.args))
        self.join(done, (stmt,))
