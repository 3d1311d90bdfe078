;; Keeps integers, a float and a vector alive around a loop and a call, so that values are spilled.
(module
  (import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))
  (memory (export "memory") 1)
  (data (i32.const 0) "\10\00\00\00\06\00\00\00")
  (data (i32.const 16) "hello\n")

  ;; More parameters and results than fit in registers.
  (func $rotate
    (param i64 i64 i64 i64 i64 i64 i64 i64 i64 i64 i64 i64)
    (result i64 i64 i64 i64 i64 i64 i64 i64 i64 i64 i64 i64)
    local.get 1 local.get 2 local.get 3 local.get 4 local.get 5 local.get 6
    local.get 7 local.get 8 local.get 9 local.get 10 local.get 11
    (i64.add (local.get 0) (local.get 11)))

  ;; x[n + 12] = x[n] + x[n + 11], starting from eleven zeros and a one.
  (func $mix (export "mix") (param $rounds i32) (result i64 f64 i32)
    (local i64 i64 i64 i64 i64 i64 i64 i64 i64 i64 i64 i64)
    (local $halves f64) (local $lanes v128)
    (local.set 12 (i64.const 1))
    (loop $again
      local.get 1 local.get 2 local.get 3 local.get 4 local.get 5 local.get 6
      local.get 7 local.get 8 local.get 9 local.get 10 local.get 11 local.get 12
      call $rotate
      local.set 12 local.set 11 local.set 10 local.set 9 local.set 8 local.set 7
      local.set 6 local.set 5 local.set 4 local.set 3 local.set 2 local.set 1
      (local.set $halves (f64.add (local.get $halves) (f64.const 0.5)))
      (local.set $lanes (i32x4.add (local.get $lanes) (v128.const i32x4 1 2 3 4)))
      (br_if $again (local.tee $rounds (i32.sub (local.get $rounds) (i32.const 1)))))
    local.get 12 local.get $halves (i32x4.extract_lane 3 (local.get $lanes)))

  (tag $odd (param i64))

  (func $halve (param $n i64) (result i64)
    (if (i32.wrap_i64 (i64.and (local.get $n) (i64.const 1))) (then (throw $odd (local.get $n))))
    (i64.shr_u (local.get $n) (i64.const 1)))

  ;; The steps that Collatz's map takes to reach 1. A call in `try_table` is a branch with defs and clobbers.
  (func (export "collatz") (param $n i64) (result i32) (local $steps i32)
    (loop $again
      (local.set $n
        (block $next (result i64)
          (block $caught (result i64)
            (try_table (catch $odd $caught) (br $next (call $halve (local.get $n))))
            unreachable)
          (i64.add (i64.mul (i64.const 3)) (i64.const 1))))
      (local.set $steps (i32.add (local.get $steps) (i32.const 1)))
      (br_if $again (i64.ne (local.get $n) (i64.const 1))))
    local.get $steps)

  (func (export "trap") unreachable)

  (func (export "_start")
    (drop (call $write (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 8)))
    (call $exit (i32.const 7))))
