//! An unmodified Wasmtime with the few lines of the guide. It is one test, as a process has one hook.

use regalloc2::{Ctx, RegallocOptions, Request};
use regcert_hook::Settings;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use wasmtime::{Config, Engine, Linker, Module, Store};

fn compile_and_run() -> (i64, f64, i32) {
    // Debug information makes Cranelift ask for the locations of labelled values.
    let engine = Engine::new(Config::new().debug_info(true)).unwrap();
    let module = Module::new(&engine, include_str!("pressure.wat")).unwrap();
    let (mut store, mut linker) = (Store::new(&engine, ()), Linker::new(&engine));
    linker.define_unknown_imports_as_traps(&module).unwrap();
    let instance = linker.instantiate(&mut store, &module).unwrap();
    instance.get_typed_func(&mut store, "mix").unwrap().call(&mut store, 100).unwrap()
}

/// Makes regalloc2 lose all its moves.
fn break_regalloc2() {
    let proving = regalloc2::replace_hook(None).unwrap();
    regalloc2::replace_hook(Some(Arc::new(move |request| {
        let upstream = |options: &RegallocOptions, ctx: &mut Ctx| {
            (request.upstream)(options, ctx).map(|()| ctx.output.edits.clear())
        };
        proving(Request { upstream: &upstream, ..request })
    })));
}

#[test]
fn the_hook_proves_replaces_and_stops_a_wrong_allocation() {
    let expected = compile_and_run();
    let proving = regcert_hook::prove(Settings::default());
    assert!(catch_unwind(AssertUnwindSafe(|| proving.assert_ran())).is_err());
    assert_eq!(compile_and_run(), expected);
    proving.assert_ran();

    let replacing = regcert_hook::replace(Settings::default());
    assert_eq!(compile_and_run(), expected);
    assert_eq!(replacing.proved(), proving.proved());

    let _proving = regcert_hook::prove(Settings::default());
    break_regalloc2();
    let message = catch_unwind(compile_and_run).unwrap_err().downcast::<String>().unwrap();
    assert!(message.starts_with("regcert: error"), "{message}");
}
