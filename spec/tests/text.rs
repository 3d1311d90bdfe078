//! The text format and its JSON twin: what they mean, what they refuse, and that they round-trip.

use regcert_spec::{
    Action, Binding, Constraint, FrequencySource, InstId, Location, OpKind, Rest, Role, StepId,
    Unit, json, legality, text,
};
use std::assert_matches;
use std::sync::Arc;

const EVERYTHING: &str = include_str!("everything.ra");

fn check_round_trip(units: &[Unit]) {
    let printed = text::print(units);
    assert_eq!(text::parse(&printed).as_deref(), Ok(units), "{printed}");
    assert_eq!(json::parse(&json::print(units)).as_deref(), Ok(units));
}

fn file(function: &str, allocation: &str) -> String {
    format!(
        "regcert 1\ntarget x86-64\nfunction f {{\n{function}\n}}\nallocation {{\n{allocation}\n}}\n"
    )
}

fn unit(function: &str, allocation: &str) -> Unit {
    let units = text::parse(&file(function, allocation)).unwrap();
    check_round_trip(&units);
    units.into_iter().next().unwrap()
}

fn is_legal(unit: &Unit) -> bool {
    legality::check(&unit.target, &unit.function, &unit.allocations[0].allocation).is_ok()
}

#[test]
fn a_file_with_every_construct_prints_as_it_is_written() {
    let units = text::parse(EVERYTHING).unwrap();
    assert_eq!(text::print(&units), EVERYTHING);
    check_round_trip(&units);
    let Unit { function, allocations, .. } = &units[0];
    assert_eq!(function.frequency_source, FrequencySource::Profile { entry_count: 7 });
    let add = function.op(InstId(2));
    let def = add.operands[0];
    assert_eq!((def.role, def.tied, def.rest), (Role::EarlyDef, Some(1), Rest::Zeroes));
    assert_matches!(add.operands[2].constraint, Constraint::ClassOrMemory(_));
    assert_eq!((add.commutes, add.memory_limit, add.clobbers.len()), (Some((1, 2)), Some(1), 1));
    assert_matches!(allocations[0].allocation.variants[0].bindings[2], Binding::Computed { .. });
    assert_eq!(allocations[0].seconds, Some(0.25));
}

#[test]
fn any_name_round_trips() {
    let long = "x".repeat(10_000);
    let names = [
        "", " ", "a  b", "\"", "<|>", "a#1", "#", "move", "_", "mem", "a..b", "->", "é\n;\\", &long,
    ];
    for name in names {
        let mut units = text::parse(EVERYTHING).unwrap();
        let Unit { target, function, allocations } = &mut units[0];
        let mut data = regcert_spec::TargetData::clone(target);
        let op = Arc::make_mut(&mut function.ops[2]);
        let [var, other_var, ..] = &mut function.labels.vars[..] else { panic!() };
        let [block, other_block, ..] = &mut function.labels.blocks[..] else { panic!() };
        let made = &mut allocations[0];
        for place in [
            &mut data.name,
            &mut data.banks[0],
            &mut data.cells[0].name,
            &mut data.registers[0].name,
            &mut data.classes[0].name,
            &mut data.moves[0].name,
            &mut function.name,
            &mut function.labels.file,
            &mut op.opcode,
            &mut op.immediates,
            var,
            other_var,
            block,
            other_block,
            &mut made.allocator,
            &mut made.allocation.variants[0].op.opcode,
        ] {
            *place = name.to_owned();
        }
        *target = Arc::new(regcert_spec::Target::new(data).unwrap());
        check_round_trip(&units);
    }
}

#[test]
fn files_as_people_save_them_read_alike() {
    let clean = text::parse(EVERYTHING).unwrap();
    for saved in [
        format!("\u{feff}{EVERYTHING}"),
        EVERYTHING.replace('\n', "\r\n"),
        EVERYTHING.replace('\n', " \t; note\n\n"),
        EVERYTHING.replace("  ", "\t").replace("function", "FUNCTION").replace("pure", "Pure"),
        EVERYTHING.trim_end().to_owned(),
    ] {
        assert_eq!(text::parse(&saved).as_ref(), Ok(&clean));
    }
}

#[test]
fn no_prefix_of_a_file_is_a_different_function() {
    let whole = text::parse(EVERYTHING).unwrap();
    for end in 0..EVERYTHING.len() {
        for (read, unit) in text::parse(&EVERYTHING[..end]).unwrap_or_default().iter().zip(&whole) {
            assert_eq!(read.function, unit.function);
            assert!(unit.allocations.starts_with(&read.allocations));
        }
    }
}

#[test]
fn defaults_come_from_the_class_the_opcode_and_the_loops() {
    let source = "a:\n%x:gr32 = copy $edi\njmp -> b\nb:\ncall f\njz %x -> b, c\nc:\nret";
    let unit = unit(source, "a:\n[4] = $edi\njmp\nb:\ncall f\n$eax = [4]\njz $eax\nc:\nret");
    let (function, allocation) = (&unit.function, &unit.allocations[0].allocation);
    assert_eq!([0, 2].map(|id| function.op(InstId(id)).kind), [OpKind::Copy, OpKind::Call]);
    assert_eq!(function.op(InstId(3)).operands[0].width, 32);
    assert_eq!(function.blocks.iter().map(|it| it.frequency).collect::<Vec<_>>(), [1.0, 10.0, 1.0]);
    assert_eq!(allocation.frame_size, 8);
    assert!(is_legal(&unit));
    assert_eq!(text::inst(&unit.target, function, InstId(0)), "%x = copy $edi");
    let reload = text::step(&unit.target, function, allocation, StepId(3));
    assert_eq!(reload, "$eax = move gr32.load, [4]");
    assert_eq!(text::location(&unit.target, Location::Slot(4)), "[4]");
}

#[test]
fn effects_with_one_text_resolve_by_position() {
    let unit = unit("a:\n%x = op\n%y($rcx) = op\nret", "a:\n$rax = op\n$rcx = op\nret");
    let steps = &unit.allocations[0].allocation.steps;
    assert!(steps.iter().zip(&unit.function.insts).all(|(a, b)| a.action == Action::Op(b.op)));
    assert!(!text::print([&unit]).contains('#'));
}

#[test]
fn wrong_allocations_are_read_and_illegal() {
    let source = "a:\n%x = load 1\nuse %x\njmp -> b\nb:\nret";
    let right = "a:\n$rax = load 1\nuse $rax\njmp\nb:\nret";
    assert!(is_legal(&unit(source, right)));
    for (old, new) in [
        ("load 1", "load 2"),
        ("use $rax", "use ?"),
        ("use $rax", "use"),
        ("use $rax", "use $rax\nuse $rax"),
        ("use $rax", "[0] = [8]\nuse $rax"),
        ("use $rax", "$rbx = $ymm0\n$al = $rbx\nuse $rax"),
        ("jmp", "jmp\n$rbx = $rax"),
        ("jmp", "jmp ->"),
        ("b:\nret", ""),
    ] {
        assert!(!is_legal(&unit(source, &right.replace(old, new))), "{new}");
    }
}

#[test]
fn errors_give_the_place_and_the_cause() {
    let pure_twins = "a:\n%x = k {pure}\n%y:gr32 = k {pure}\nret";
    for (text, expected) in [
        (String::new(), "line 1, column 1: expected `regcert 1`"),
        ("regcert 2".into(), "the file is in version 2"),
        ("regcert 1\ntarget z80".into(), "line 2, column 8: there is no target `z80`"),
        ("regcert 1\nfunction f {\n".into(), "line 2, column 12: this `{` is never closed"),
        ("regcert 1\ntarget t {\nregister $r0..$r4000000000 8\n}".into(), "too much text"),
        (file("a:\nret %typo", ""), "line 5, column 6: there is no variable `typo`"),
        (file("a:\nret $RAX", ""), "letter case matters, and there is `rax`"),
        (file("a:\nret # done", ""), "found `#`; a comment starts with `;`"),
        (file("a:\nret\u{a0}$rax", ""), "line 5, column 4: expected an operand or an immediate"),
        (file("a:\nret -> nowhere", ""), "line 5, column 8: there is no block `nowhere`"),
        (file("a:\nret\na:\nret", ""), "line 6, column 1: the block `a` is defined twice"),
        (file("a:\n%x = k {pure}", ""), "line 5, column 6: block `a`, instruction 0: a block must"),
        (file("a:\nret _", ""), "operand 0 needs a class"),
        (file("a:\n%x:gr8 = k\nret %x:gr16", ""), "line 6, column 6: `x` has another class"),
        (file(pure_twins, "a:\n$rax = k\nret"), "line 11, column 8: several ops"),
        (file("a:\nret", "b:\nret"), "line 8, column 1: the source has no block `b`"),
    ] {
        let message = text::parse(&text).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
    let function = r#"{"regcert": 1, "functions": [{"name": "f", "blocks": [],"#;
    for (text, expected) in [
        (format!("{function}\n\"target\": \"z80\"}}]}}"), "line 2, column 12: there is no target"),
        (format!("{function}\n\"colour\": 1}}]}}"), "line 2, column 8: unknown field `colour`"),
        (r#"{"regcert": 2, "novelty": 0}"#.into(), "the file is in version 2"),
    ] {
        let message = json::parse(&text).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn built_in_targets_and_their_namesakes_round_trip() {
    let mut units = Vec::new();
    for name in text::BUILTIN_TARGETS {
        let builtin = Unit { target: text::builtin_target(name).unwrap(), ..unit("a:\nret", "") };
        let mut data = regcert_spec::TargetData::clone(&builtin.target);
        data.callee_saved.pop();
        let target = Arc::new(regcert_spec::Target::new(data).unwrap());
        units.extend([Unit { target, ..builtin.clone() }, builtin]);
    }
    units.extend(units.clone());
    check_round_trip(&units);
}

#[test]
fn a_small_file_cannot_imply_a_huge_one() {
    let switch = file(&format!("a:\nx -> {}\nb:\nret", "b ".repeat(10_000)), "");
    let error = text::parse(&(switch + &"allocation {}\n".repeat(10_000))).unwrap_err();
    assert!(error.message.contains("blocks and edges"), "{error}");
}

#[test]
fn a_function_is_refused_where_it_passes_the_limit() {
    let limit = regcert_spec::limits::INSTRUCTIONS;
    let error = text::parse(&file(&format!("a:\n{}", "x\n".repeat(limit + 9)), "")).unwrap_err();
    assert_eq!(error.line, 4 + limit + 1);
    assert!(error.message.contains("past the limit"), "{error}");
}

#[test]
fn only_its_own_instructions_count_against_a_function() {
    let (limit, body) = (regcert_spec::limits::INSTRUCTIONS, "x\n".repeat(50_000));
    let uncounted = " \\\ny".repeat(limit) + &"\n;".repeat(limit);
    assert!(text::parse(&file(&format!("a:\n{body}x{uncounted}"), "")).is_ok());
    let next = format!("a:\n{body}x }}\nfunction g {{\n{}", "x\n".repeat(limit));
    assert!(text::parse(&file(&next, "")).unwrap_err().message.contains("a block label"));
}
