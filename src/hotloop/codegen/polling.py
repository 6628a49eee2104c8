"""The test that lets Ctrl-C, or another thread's error, end a long loop."""

from hotloop.codegen.writer import Writer
from hotloop.ir.types import BOOL, I32

# The wrapper saves the registers, so that a loop need keep nothing in memory for its sake.
_DECLARATIONS = """@hotloop_attention = external global i32
declare i32 @hotloop_poll(ptr) nounwind cold
define internal preserve_mostcc i32 @hotloop.poll(ptr %context) noinline nounwind cold {
  %status = call i32 @hotloop_poll(ptr %context)
  ret i32 %status
}"""


def poll(out: Writer) -> None:
    out.module.declarations["attention"] = _DECLARATIONS
    # An atomic load would stop LLVM from moving any array's access across it.
    scopes = out.module.scopes(None)
    flag = out.effect(f"load volatile i32, ptr @hotloop_attention, align 4{scopes}", I32)
    attend, done = out.fresh("attend"), out.fresh("attended")
    out.branch(out.effect(f"icmp eq {flag}, 0", BOOL), done, attend, likely=True)
    out.begin(attend)
    out.require_ok(f"call preserve_mostcc i32 @hotloop.poll(ptr %context){scopes}")
    out.jump(done)
    out.begin(done)
