//! Non-local jumps, and other code whose proof depends on facts outside its instructions.

use crate::support::Scratch;

const ALLOCATORS: [&str; 6] = ["llvm-greedy", "simple", "basic", "linear-scan", "ssa-scan", "flow"];

/// Writes `before.mir` and `after.mir` for a C file.
fn make_mir_pair(scratch: &Scratch, source: &str) {
    let llc = "llc-22 -relocation-model=pic module.ll";
    scratch.run(&format!(
        "clang-22 -O2 -S -emit-llvm {source} -o module.ll && {llc} -stop-before=greedy -o before.mir \
         && {llc} -stop-after=virtregrewriter -o after.mir && regcert validate before.mir after.mir"
    ));
}

#[test]
fn a_slot_that_a_second_return_reads_cannot_be_shared() {
    for (source, path) in [
        ("signal_jump.c", "(a signal handler jumps back)"),
        ("later_setjmp.c", "jumps back) bb2_1"),
    ] {
        let scratch = Scratch::new();
        make_mir_pair(&scratch, source);
        scratch.run(r"sed 's/%stack\.1/%stack.0/g' after.mir >wrong.mir");
        let message = scratch.exits(1, "regcert validate --reproducers . before.mir wrong.mir");
        assert!(message.contains(path), "{message}");
    }
}

#[test]
fn each_allocator_preserves_values_across_second_returns() {
    let scratch = Scratch::new();
    for (source, expected) in [
        ("signal_jump.c", "1\n"),
        ("later_setjmp.c", "1\n"),
        ("indirect_setjmp.c", "36\n"),
        ("builtin_setjmp.c", ""),
    ] {
        for allocator in ALLOCATORS {
            let line =
                format!("regcert compile -a {allocator} clang-22 -O2 -fno-plt {source} && ./a.out");
            assert_eq!(scratch.run(&line), expected, "{line}");
        }
    }
}

/// LLVM's stack-slot colouring does not know that `__builtin_setjmp` returns twice.
#[test]
fn builtin_setjmp_is_proved_unless_llvm_shares_its_slots() {
    let scratch = Scratch::new();
    for target in [
        "thumbv7em-none-eabi",
        "thumbv6m-none-eabi",
        "armv7a-none-eabi",
        "x86_64-linux-gnu",
        "powerpc-linux-gnu",
    ] {
        let clang = format!("clang-22 --target={target} -c");
        let message =
            scratch.exits(1, &format!("regcert compile --reproducers . {clang} -O2 shared_slot.c"));
        assert!(message.contains("jumps back"), "{target}\n{message}");
        scratch.run(&format!(
            "regcert compile {clang} -O2 -mllvm -no-stack-slot-sharing shared_slot.c"
        ));
        scratch.run(&format!("regcert compile {clang} -O0 shared_slot.c builtin_setjmp.c"));
        for allocator in ["simple", "flow"] {
            scratch.run(&format!(
                "regcert compile -a {allocator} {clang} -O2 shared_slot.c builtin_setjmp.c"
            ));
        }
    }
}

#[test]
fn sjlj_exceptions_are_proved() {
    let scratch = Scratch::new();
    scratch.write(
        "sjlj.cpp",
        "struct Guard { ~Guard(); }; long step(long);\n\
         long f(long a) { Guard guard; long b = step(a);\n\
         try { b += step(b); } catch (int) { return a + b; } return b; }\n",
    );
    for target in ["x86_64-linux-gnu", "thumbv7em-none-eabi", "armv7a-none-eabi"] {
        for options in ["clang++-22 -O0", "clang++-22 -O2", "-a flow clang++-22 -O2"] {
            scratch.run(&format!(
                "regcert compile {options} --target={target} -fsjlj-exceptions -c sjlj.cpp"
            ));
        }
    }
}

#[test]
fn a_global_register_variable_is_read_before_the_call_that_changes_it() {
    let scratch = Scratch::new();
    scratch.write(
        "counter.cpp",
        "register long counter asm(\"x20\");\n\
         __attribute__((noinline)) long increment() { counter++; return 0; }\n\
         long shift() { return counter << increment(); }\n\
         int main() { long saved = counter; counter = 1; long result = shift(); counter = saved; return result; }\n",
    );
    let clang =
        "clang++-22 --target=aarch64-linux-gnu -ffixed-x20 -std=c++17 -O0 -static counter.cpp";
    scratch.run(&format!("regcert compile -a flow {clang}"));
    scratch.exits(1, "qemu-aarch64 a.out");
}

#[test]
fn a_wrong_guess_between_a_reload_and_a_folded_move_refutes_nothing() {
    Scratch::new().run("regcert compile clang-22 -w -O1 -fPIC -c folded_moves.c");
}

#[test]
fn inline_assembly_may_clobber_the_base_pointer() {
    let scratch = Scratch::new();
    for allocator in ALLOCATORS {
        scratch.run(&format!("regcert compile -a {allocator} clang-22 -O2 -c base_pointer.c"));
    }
}

#[test]
fn a_patchpoint_is_proved() {
    let scratch = Scratch::new();
    for triple in ["x86_64-pc-linux-gnu", "aarch64-unknown-linux-gnu"] {
        let patchpoint = "(i64, i32, ptr, i32, ...) @llvm.experimental.patchpoint.void";
        let module = format!(
            "target triple = \"{triple}\"\ndefine i64 @f(i64 %a, i64 %b) {{\n\
             call void {patchpoint}(i64 0, i32 16, ptr null, i32 1, i64 %a, i64 %b)\nret i64 %b\n}}\n"
        );
        scratch.write("patchpoint.ll", &module);
        scratch.run("regcert validate patchpoint.ll");
    }
}

/// llc repeats the features of `-mattr`, and reverses the numbers of fixed stack objects.
#[test]
fn the_second_file_of_a_mir_pair_may_be_made_from_the_first() {
    let scratch = Scratch::new();
    scratch.write(
        "arguments.c",
        "long f(long *a, long b, long c, long d, long e, long g, int h, long i) { return *a * h + a[b] * i; }\n",
    );
    for (target, options, run) in [("riscv64", "-mattr=+m,+f,+d", ",1"), ("x86_64", "", "")] {
        scratch.run(&format!(
            "clang-22 --target={target}-linux-gnu -O2 -S -emit-llvm arguments.c \
             && llc-22 {options} -stop-before=greedy{run} arguments.ll -o before.mir \
             && llc-22 {options} -start-before=greedy{run} -stop-after=virtregrewriter{run} before.mir -o after.mir \
             && regcert validate before.mir after.mir"
        ));
    }
}

/// The jump back restores no floating-point register, although LLVM keeps a value in `s16`.
#[test]
fn no_register_survives_arms_builtin_setjmp() {
    let scratch = Scratch::new();
    let clang = "clang-22 --target=thumbv7em-none-eabihf -mcpu=cortex-m4 -O2 -c float_setjmp.c";
    scratch.exits(1, &format!("regcert compile --reproducers . {clang}"));
    scratch.run(&format!("regcert compile -a flow {clang}"));
}

#[test]
fn an_address_from_a_global_register_variable_is_not_recomputed_after_a_call() {
    let scratch = Scratch::new();
    let clang = "clang-22 --target=riscv64-linux-gnu -O2 -S global_pointer.c -o -";
    let assembly = scratch.run(&format!("regcert compile -a flow {clang}"));
    let after_call = assembly.split_once("\tcall\t").unwrap().1;
    assert!(assembly.contains("gp,") && !after_call.contains("gp,"), "{assembly}");
}

#[test]
fn narrow_outputs_of_inline_assembly_may_share_a_variable_with_wider_values() {
    Scratch::new().run("regcert compile clang++-22 -w -Os -fPIC -c narrow_outputs.cpp");
}

/// LLVM later widens the byte load to `movzbl`, since no implicit use says that the rest is live.
#[test]
fn a_byte_load_into_its_own_address_register_is_refuted() {
    let scratch = Scratch::new();
    scratch.write(
        "merge.c",
        "unsigned long f(unsigned char **pointer) {\n\
         unsigned char *p = *pointer; return ((unsigned long)p & ~255ul) | *p; }\n",
    );
    scratch.exits(1, "regcert compile --reproducers . clang-22 -O2 -c merge.c");
    let assembly = scratch.run("regcert compile -a flow clang-22 -O2 -S merge.c -o -");
    assert!(!assembly.contains("movzbl"), "{assembly}");
}
