define internal void @spin_pause() alwaysinline {
  call void @llvm.aarch64.isb(i32 15)  ; `yield` takes no time on most cores
  ret void
}

define internal i64 @get_float_mode() alwaysinline {
  %mode = call i64 @llvm.aarch64.get.fpcr()
  ret i64 %mode
}

define internal void @set_float_mode(i64 %mode) alwaysinline {
  call void @llvm.aarch64.set.fpcr(i64 %mode)
  ret void
}
