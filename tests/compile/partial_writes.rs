//! regcert's allocators on targets whose spills do more to bits than their width says.

use crate::support::Scratch;
use std::fmt::Write;

const ALLOCATORS: [&str; 2] = ["basic", "flow"];

/// A function that runs `definition` for each `#` below `count`, makes a call, and then runs `usage`.
fn format_function(attributes: &str, count: usize, [definition, usage]: [&str; 2]) -> String {
    let repeat = |line: &str| {
        (0..count).fold(String::new(), |mut text, index| {
            writeln!(text, "{}", line.replace('#', &index.to_string())).unwrap();
            text
        })
    };
    format!(
        "declare void @g()\ndefine void @f(ptr %p, i1 %c) {attributes} {{\n{}br i1 %c, label %call, label %end\n\
         call:\ncall void @g()\nbr label %end\nend:\n{}ret void\n}}\n",
        repeat(definition),
        repeat(usage)
    )
}

/// LLVM would reload `xmm16` by a broadcast, which fills the lanes that must be zero.
#[test]
fn vectors_keep_their_zero_lanes_without_avx512vl() {
    let scratch = Scratch::new();
    let lanes = format!("<i32 0, i32 1, i32 2, i32 3{}>", ", i32 4".repeat(12));
    let usage = format!(
        "%z# = shufflevector <4 x float> %a#, <4 x float> zeroinitializer, <16 x i32> {lanes}\n\
         store volatile <16 x float> %z#, ptr %p"
    );
    let lines = ["%a# = load volatile <4 x float>, ptr %p", &usage];
    scratch.write("f.ll", &format_function("\"target-features\"=\"+avx512f\"", 20, lines));
    for name in ALLOCATORS {
        scratch.run(&format!(
            "regcert compile -a {name} llc-22 -mtriple=x86_64-linux-gnu -O0 f.ll -o f.s"
        ));
        let assembly = String::from_utf8(scratch.read("f.s")).unwrap();
        assert!(
            assembly.contains("Reload") && !assembly.contains("vbroadcast"),
            "{name}: {assembly}"
        );
    }
}

/// The proof refutes a slot of one byte, which the spill of a bit would overrun.
#[test]
fn condition_bits_are_spilled_to_words() {
    let scratch = Scratch::new();
    let lines = [
        "%a# = load volatile i32, ptr %p\n%b# = load volatile i32, ptr %p\n\
         %x# = icmp slt i32 %a#, %b#\n%y# = xor i1 %x#, %c",
        "%s# = select i1 %y#, i32 #, i32 77\nstore volatile i32 %s#, ptr %p",
    ];
    scratch.write("f.ll", &format_function("\"target-features\"=\"+crbits\"", 16, lines));
    for name in ALLOCATORS {
        scratch.run(&format!(
            "regcert compile -a {name} llc-22 -mtriple=powerpc-linux-gnu -O2 -disable-machine-sink f.ll -o f.s"
        ));
        let assembly = String::from_utf8(scratch.read("f.s")).unwrap();
        assert!(assembly.contains("rlwimi"), "{name} reloads no condition bit: {assembly}");
    }
}
