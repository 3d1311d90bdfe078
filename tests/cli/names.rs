//! Whatever things are called, their names stay text.

use crate::{Folder, hostile_name};
use serde_json::Value;

const FILE: &str = "=a|\"<b>&.ra";
const REPORTS: &str = "--json r --html page --csv csv --junit junit --sarif sarif --svg plots";

/// `pairs.ra`, with a hostile name for the function, a variable, a block, an opcode, a class, a
/// register, the target and the allocator.
fn renamed(folder: &Folder) -> String {
    let names = ["checksum", "first", "entry", "wait", "nibble", "hl", "tiny8", "by-hand"];
    names.iter().fold(folder.read("examples/pairs.ra"), |text, name| {
        text.replace(name, &Value::from(hostile_name() + name).to_string())
    })
}

#[test]
fn names_in_a_function_reach_every_output_as_text() {
    let folder = Folder::new();
    folder.write(FILE, renamed(&folder));
    let printed = folder
        .run(0, &format!("regcert validate '{FILE}' {REPORTS} --smtlib smt --certificates c"));
    let rechecked = folder.run(0, "regcert recheck --verbose c && regcert report r");
    assert!(!(printed.stderr + &rechecked.stdout).contains('\u{1}'));

    let (function, allocator) = (hostile_name() + "checksum", hostile_name() + "by-hand");
    let record = &folder.records("r")[0];
    assert_eq!([&record["source"], &record["function"]], [FILE, &function]);
    let row =
        csv::Reader::from_path(folder.path("csv")).unwrap().records().next().unwrap().unwrap();
    assert!(row.iter().take(3).eq([FILE, &function, &allocator].map(|it| format!("'{it}"))));
    roxmltree::Document::parse(&folder.read("junit")).unwrap();
    assert!(!folder.read("page").contains("<img"));
    let answers = folder.run(0, "cvc5 --incremental smt/*.smt2").stdout;
    assert!(answers.contains("unsat") && !answers.contains("error"), "{answers}");
    assert_eq!(["smt", "c"].map(|name| folder.list(name).len()), [1, 1]);

    let twice = format!("regcert capture '{FILE}' -o twin.json && regcert capture twin.json");
    assert!(
        folder.run(0, &twice).stdout == folder.run(0, &format!("regcert capture '{FILE}'")).stdout
    );
}

#[test]
fn an_allocators_name_is_text_in_a_plot() {
    let folder = Folder::new();
    let name = Value::from(hostile_name()).to_string();
    folder.write("r", crate::reports::study().replace("\"fast\"", &name));
    folder.run(0, "regcert report r --svg plots");
    for plot in ["plots/cost-against-speed.svg", "plots/gaps.svg"] {
        let svg = folder.read(plot);
        let svg = roxmltree::Document::parse(&svg).unwrap();
        assert!(svg.descendants().any(|node| node.text().is_some_and(|it| it.contains("<img"))));
    }
}

#[test]
fn symbols_and_files_of_a_build_may_have_any_name() {
    let folder = Folder::new();
    let symbol = hostile_name().replace('\u{1}', "");
    let source =
        format!("int f(int) __asm__({});\nint f(int x) {{ return x; }}", Value::from(&*symbol));
    folder.write("=a|\"<b>.c", source);
    let compile = format!("regcert compile {REPORTS} --certificates c clang-22 -g -c '=a|\"<b>.c'");
    folder.run(0, &format!("{compile} && regcert audit '=a|\"<b>.o' c --html audit"));
    assert_eq!(folder.records("r")[0]["function"], symbol);
    for page in ["audit", "page"].map(|name| folder.read(name)) {
        assert!(!page.contains("<img") && !page.contains("<b>"));
    }
}
