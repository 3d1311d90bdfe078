use crate::{Folder, hostile_name};
use serde_json::{Value, json};

/// A line for a proved function of 100 instructions.
pub fn record(function: &str, allocator: &str, spill_cost: f64, more: Value) -> String {
    let mut record = json!({
        "version": 1, "source": "a.c", "function": function, "allocator": allocator,
        "verdict": "proved", "instructions": 100, "spill_cost": spill_cost, "total_cost": spill_cost + 1.0,
        "seconds": {"allocate": 0.001, "kernel": 0.0, "z3": 0.0},
    });
    record.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    format!("{record}\n")
}

/// `fast` has the ratios 2 and 8 to the bound, and spills once where there is no need.
pub fn study() -> String {
    let line = |(function, bound, cost): (&str, f64, f64)| {
        record(function, "optimal", bound, json!({"lower_bound": bound}))
            + &record(function, "fast", cost, json!({}))
    };
    [("f", 10.0, 20.0), ("g", 1.0, 8.0), ("h", 0.0, 5.0)].map(line).concat()
}

fn cells<'a>(table: &'a str, first: &str) -> Vec<&'a str> {
    table.lines().find(|line| line.starts_with(first)).unwrap().split_whitespace().collect()
}

#[test]
fn the_table_has_sums_and_ratios_to_the_bound() {
    let folder = Folder::new();
    folder.write("r", study());
    let table = folder.run(0, "regcert report r --svg plots").stdout;
    let expected =
        ["fast", "3", "3", "300", "33.0", "36.0", "3.000", "4.000", "1", "0.003", "0.100"];
    assert_eq!(cells(&table, "fast"), expected);
    assert_eq!(cells(&table, "f "), ["f", "fast", "20.0", "10.0"]);
    assert_eq!(folder.list("plots").len(), 2);
    folder.write("r", record("f", "fast", 2.0, json!({"entry_count": 50})));
    assert_eq!(cells(&folder.run(0, "regcert report r").stdout, "fast")[4], "100.0");
}

#[test]
fn shards_are_merged_and_missing_ones_named() {
    let folder = Folder::new();
    for shard in [1, 2, 3] {
        let more = json!({"shard": format!("{shard}/3")});
        folder.write(&format!("{shard}.jsonl"), record(&format!("f{shard}"), "fast", 1.0, more));
    }
    assert_eq!(cells(&folder.run(0, "regcert report .").stdout, "fast")[1], "3");
    folder.says(3, "regcert report 1.jsonl 3.jsonl", "no records: 2/3");
}

#[test]
fn bad_records_are_refused_with_their_place() {
    let folder = Folder::new();
    folder.write("cut", study() + "{\"version\": 1, \"sou");
    folder.says(2, "regcert report cut", "line 7");
    folder.write("later", record("f", "fast", 1.0, json!({"version": 2})));
    folder.says(2, "regcert report later", "version 2");
    folder.says(2, "regcert report - < /dev/null", "no records");
}

#[test]
fn the_gate_fails_on_a_higher_cost() {
    let folder = Folder::new();
    folder.write("old", study());
    folder
        .write("new", study().replace("20.0", "23.0") + &record("added", "fast", 99.0, json!({})));
    folder.run(0, "regcert report old --baseline new");
    folder.says(1, "regcert report new --baseline old --tolerance 9", "33.0 before, 36.0 now");
    folder.run(0, "regcert report new --baseline old --tolerance 10%");
    folder.says(2, "regcert validate examples/sum.ra --baseline old", "no function by by-hand");
}

#[test]
fn a_later_proof_does_not_hide_a_failure() {
    let folder = Folder::new();
    let failure = record("f", "fast", 0.0, json!({"verdict": "refuted"}));
    folder.write("r", failure + &record("f", "fast", 0.0, json!({})));
    folder.run(1, "regcert report r");
}

#[test]
fn ci_reports_place_a_failure_and_keep_names_as_text() {
    let folder = Folder::new();
    folder.write_hostile();
    folder.run(1, "regcert validate hostile.ra examples/sum.ra --junit j --sarif s --csv c");
    let junit = folder.read("j");
    let junit = roxmltree::Document::parse(&junit).unwrap();
    let counts = ["tests", "failures"].map(|name| junit.root_element().attribute(name));
    assert_eq!(counts, [Some("2"), Some("1")]);
    let case =
        junit.descendants().find(|node| node.has_tag_name("failure")).unwrap().parent().unwrap();
    assert_eq!(case.attribute("name"), Some(&*hostile_name().replace('\u{1}', "\u{fffd}")));
    assert_eq!(case.attribute("line"), Some("42"));

    let sarif: Value = serde_json::from_str(&folder.read("s")).unwrap();
    let results = sarif["runs"][0]["results"].as_array().unwrap();
    let artifact = json!({"uri": "my%20dir/a.c", "uriBaseId": "%SRCROOT%"});
    let place = json!({"artifactLocation": artifact, "region": {"startLine": 42}});
    assert_eq!((results.len(), &results[0]["locations"][0]["physicalLocation"]), (1, &place));

    let row = csv::Reader::from_path(folder.path("c")).unwrap().records().next().unwrap().unwrap();
    assert_eq!(row[1], format!("'{}", hostile_name()));
}

fn read_sarif_run(directory: &Folder, name: &str) -> Value {
    serde_json::from_str::<Value>(&directory.read(name)).unwrap()["runs"][0].take()
}

/// The URI and the line of the first result.
fn get_sarif_location(run: &Value) -> (&str, u64) {
    let location = &run["results"][0]["locations"][0]["physicalLocation"];
    let uri = location["artifactLocation"]["uri"].as_str().unwrap();
    (uri, location["region"]["startLine"].as_u64().unwrap())
}

#[test]
fn an_inlined_instruction_is_reported_at_the_line_of_its_header() {
    let directory = Folder::new();
    directory.run(0, "mkdir src 'my include'");
    let keep = "static inline void keep(int a, int b) {
        __asm__ volatile(\"# %{vex%} %0 %1\" : : \"r\"(a), \"r\"(b));\n}";
    directory.write("my include/store.h", "\n".repeat(10) + keep);
    directory.write(
        "src/a.c",
        "#include \"../my include/store.h\"\nvoid f(int a, int b) { keep(a, b); }",
    );
    let script = r"cd src
        clang-22 --target=x86_64-linux-gnu -O2 -gline-tables-only -S -emit-llvm a.c
        llc-22 -stop-before=greedy a.ll -o before.mir
        llc-22 -stop-after=virtregrewriter a.ll -o - | sed '/INLINEASM/s/\$esi/$edi/' > after.mir
        regcert validate before.mir after.mir --sarif ../sarif --junit ../junit --json ../r";
    directory.says(1, script, "/src/../my include/store.h:12");
    let run = read_sarif_run(&directory, "sarif");
    assert_eq!(get_sarif_location(&run), ("my%20include/store.h", 12));
    let text = run["results"][0]["message"]["text"].as_str().unwrap();
    assert!(text.contains("{{") && !text.replace("{{", "").replace("}}", "").contains(['{', '}']));
    for rule in run["tool"]["driver"]["rules"].as_array().unwrap() {
        assert!(rule["fullDescription"]["text"].is_string() && rule["help"]["text"].is_string());
    }
    assert!(directory.read("junit").contains("file=\"my include/store.h\" line=\"12\""));
    directory.run(1, "regcert report r --sarif out/sarif");
    assert_eq!(read_sarif_run(&directory, "out/sarif"), run);
    // The reproducer keeps the header through both formats and through `reduce`.
    let script =
        "regcert capture src/reproducers -o f.json && regcert reduce f.json | regcert validate -";
    directory.says(1, script, "my include/store.h:12");
}

#[test]
fn sarif_uris_are_relative_to_the_root_of_the_checkout() {
    let directory = Folder::new();
    directory.run(0, "mkdir -p 'a/b/c#1' && cp examples/clobbered.ra 'a/b/c#1/f.ra'");
    directory.run(1, "cd a/b && regcert validate 'c#1/../c#1/f.ra' --json ../../r");
    let get_uri = |prefix: &str, options: &str| {
        let report = format!("regcert report $top/r --sarif - {options} > $top/sarif");
        directory.run(1, &format!("top=$PWD; cd a/b; {prefix} {report}"));
        let run = read_sarif_run(&directory, "sarif");
        assert!(run["originalUriBaseIds"]["%SRCROOT%"]["uri"].as_str().unwrap().ends_with('/'));
        assert_eq!(get_sarif_location(&run).1, 1);
        get_sarif_location(&run).0.to_owned()
    };
    assert_eq!(get_uri("", ""), "c%231/f.ra");
    assert_eq!(get_uri("mkdir ../.git;", ""), "b/c%231/f.ra");
    assert_eq!(get_uri("GITHUB_WORKSPACE=$top", ""), "a/b/c%231/f.ra");
    assert_eq!(get_uri("", "--source-root 'c#1'"), "f.ra");
    let outside = get_uri("", "--source-root $top/examples");
    assert!(outside.starts_with("file:///") && outside.ends_with("/a/b/c%231/f.ra"), "{outside}");
}
