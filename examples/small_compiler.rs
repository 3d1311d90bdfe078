//! A compiler of arithmetic in reverse Polish notation that allocates and proves.
//!
//! `cargo run --example small_compiler -- 1 2 add 3 mul`

use regcert::spec::{
    ClassId, Constraint, Function, Op, OpKind, Operand, OperandSpec, Role, StepId, text,
};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let target = text::builtin_target("riscv64").ok_or("no such target")?;
    let gpr = ClassId(0);
    let [def, read] =
        [Role::Def, Role::Use].map(|role| OperandSpec::new(role, Constraint::Class(gpr), 64));

    let mut function = Function::default();
    function.add_block([], 1.0);
    let mut stack = Vec::new();
    for word in std::env::args().skip(1) {
        let result = Operand::var(function.add_var(gpr));
        let (opcode, operands, inputs) = if word.parse::<i64>().is_ok() {
            (format!("li.{word}"), vec![def], Vec::new())
        } else {
            let below = stack.len().checked_sub(2).ok_or("an operator needs two values")?;
            (word, vec![def, read, read], stack.split_off(below))
        };
        let op = function.add_op(Op { opcode, operands, kind: OpKind::Pure, ..Op::default() });
        function.add_inst(op, [result].into_iter().chain(inputs));
        stack.push(result);
    }
    let ret = function.add_op(Op { opcode: "ret".into(), operands: vec![read], ..Op::default() });
    function.add_inst(ret, [stack.pop().ok_or("try: 1 2 add 3 mul")?]);

    // This returns an allocation only if it is proved.
    let allocation = regcert::allocate(&target, &function)?;
    for step in (0..allocation.steps.len()).map(StepId::new) {
        println!("{}", text::step(&target, &function, &allocation, step));
    }
    Ok(())
}
