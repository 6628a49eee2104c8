define internal void @spin_pause() alwaysinline {
  call void @llvm.x86.sse2.pause()
  ret void
}

; Rounding and flush-to-zero, without the six sticky exception flags.
define internal i64 @get_float_mode() alwaysinline {
  %register = alloca i32
  call void @llvm.x86.sse.stmxcsr(ptr %register)
  %bits = load i32, ptr %register
  %control = and i32 %bits, -64
  %mode = zext i32 %control to i64
  ret i64 %mode
}

define internal void @set_float_mode(i64 %mode) alwaysinline {
  %register = alloca i32
  %bits = trunc i64 %mode to i32
  store i32 %bits, ptr %register
  call void @llvm.x86.sse.ldmxcsr(ptr %register)
  ret void
}
