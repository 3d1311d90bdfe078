use crate::{Folder, ROOT};
use regcert::certificate::{Body, Certificate, Entry, Object};
use regcert::spec::{Binding, Location, OpKind, Variant, text};

/// A folder with the certificate of `sum.ra` in `c`, and that certificate's bytes.
fn certified() -> (Folder, Vec<u8>) {
    let folder = Folder::new();
    folder.run(0, "regcert validate examples/sum.ra --certificates c");
    let bytes = std::fs::read(&folder.list("c")[0]).unwrap();
    (folder, bytes)
}

/// Writes `forged.cert`: the certificate with a changed proof, and a hash to match.
fn forge(folder: &Folder, bytes: &[u8], change: impl FnOnce(&mut Body)) {
    let mut certificate = Certificate::from_bytes(bytes).unwrap();
    let mut body = certificate.entries[0].body().unwrap();
    change(&mut body);
    certificate.entries[0] = Entry::new(0, body);
    folder.write("forged.cert", certificate.to_bytes());
}

#[test]
fn a_certificate_holds_the_function_and_replays() {
    let (folder, bytes) = certified();
    folder.says(0, "regcert recheck c --verbose", "proved: sum");
    let body = Certificate::from_bytes(&bytes).unwrap().entries[0].body().unwrap();
    let unit = text::parse(&folder.read("examples/sum.ra")).unwrap().remove(0);
    assert_eq!(
        (&body.function, &body.allocation),
        (&unit.function, &unit.allocations[0].allocation)
    );
    forge(&folder, &bytes, |_| {});
    assert_eq!(std::fs::read(folder.path("forged.cert")).unwrap(), bytes);
}

#[test]
fn every_changed_byte_and_truncation_is_caught() {
    let (folder, bytes) = certified();
    for position in 0..bytes.len() {
        let mut changed = bytes.clone();
        changed[position] ^= 1 << (position % 8);
        assert!(Certificate::from_bytes(&changed).is_err(), "{position}");
        assert!(Certificate::from_bytes(&bytes[..position]).is_err(), "{position}");
    }
    folder.write("short.cert", &bytes[..bytes.len() - 1]);
    folder.says(1, "regcert recheck c short.cert", "changed or cut short");
    folder.says(2, "sed '1s/2/3/' c/* > later.cert; regcert recheck later.cert", "has version 3");
    folder.says(2, "regcert recheck examples/sum.ra", "not a regcert certificate");
    folder.says(2, "regcert recheck examples", "has no .cert file");
}

#[test]
fn forgeries_with_matching_hashes_are_caught() {
    let (folder, bytes) = certified();
    type Change = fn(&mut Body);
    let forgeries: [(Change, &str); 5] = [
        (
            |body| body.allocation.operands[0].location = Location::Slot(0),
            "the proof of `sum` fails",
        ),
        (|body| body.allocation.operands.swap(1, 3), "invariants"),
        (|body| body.invariants.points.iter_mut().for_each(Vec::clear), "invariants"),
        (|body| body.assumptions.push("all is well".into()), "does not list the assumptions"),
        (invent_equation, "L3"),
    ];
    for (change, expected) in forgeries {
        forge(&folder, &bytes, change);
        folder.says(1, "regcert recheck forged.cert", expected);
    }
}

fn invent_equation(body: &mut Body) {
    let base = body.function.insts[0].op;
    let mut op = (*body.function.ops[base]).clone();
    op.opcode = "invented".into();
    let bindings = vec![Binding::Operand(0), Binding::Operand(1)];
    body.allocation.variants.push(Variant { op, base, bindings });
}

#[test]
fn a_pinned_digest_catches_a_false_claim_of_purity() {
    let (folder, bytes) = certified();
    let printed = folder.run(0, "regcert recheck c").stdout;
    let digest = printed.split_whitespace().last().unwrap();
    folder.run(0, &format!("regcert recheck c --digest {digest}"));
    forge(&folder, &bytes, |body| {
        let op = regcert::spec::Op { opcode: "store".into(), kind: OpKind::Pure, ..<_>::default() };
        body.function.add_op(op);
    });
    folder.says(0, "regcert recheck forged.cert -v", "fact: \"store\" is pure");
    folder.says(1, &format!("regcert recheck forged.cert --digest {digest}"), "pinned digest");
}

#[test]
fn the_object_file_is_checked_when_given() {
    let (folder, bytes) = certified();
    folder.write("sum.o", "machine code");
    let mut certificate = Certificate::from_bytes(&bytes).unwrap();
    certificate.origin.object = Some(Object::new(&folder.path("sum.o"), b"machine code"));
    folder.write("sum.cert", certificate.to_bytes());
    folder.says(0, "regcert recheck sum.cert --object sum.o", "matches");
    folder.says(1, "regcert recheck c --object sum.o", "no accepted certificate");
    folder.write("sum.o", "other code");
    folder.says(1, "regcert recheck sum.cert --object sum.o", "no accepted certificate");
}

#[test]
fn functions_without_a_proof_are_listed_and_fail() {
    let folder = Folder::new();
    folder.run(1, "regcert validate examples --certificates c");
    folder.says(1, "regcert recheck c", "refuted: keep_vector");
    folder.run(3, "regcert validate examples/sum.ra --time-limit 0 --certificates u");
    folder.says(3, "regcert recheck u", "undecided: sum");
    folder.run(0, "regcert recheck u --allow-undecided");
    let mut forged =
        Certificate::from_bytes(&std::fs::read(&folder.list("u")[0]).unwrap()).unwrap();
    forged.unproved[0].verdict = regcert::run::record::Verdict::Proved;
    folder.write("forged.cert", forged.to_bytes());
    folder.says(1, "regcert recheck forged.cert", "has no proof of it");
}

/// These files are never regenerated: they stand for what users have stored.
#[test]
fn files_of_version_1_still_open() {
    let (folder, stored) = (Folder::new(), format!("{ROOT}/tests/cli/version-1"));
    folder.says(0, &format!("regcert recheck '{stored}'"), "certificates accepted: 2 of 2");
    folder.run(0, &format!("regcert validate '{stored}'"));
    folder.says(0, &format!("regcert report '{stored}'"), "llvm-greedy");
}

#[test]
fn a_certificate_keeps_its_format_version() {
    let (directory, bytes) = certified();
    assert!(bytes.starts_with(b"regcert certificate 2\n"));
    assert_eq!(Certificate::from_bytes(&bytes).unwrap().version, 2);
    directory.says(0, "regcert recheck c --verbose", "format version: 2");
    for name in ["cli/version-1/spills.cert", "compile/audit/version-1/riscv64.cert"] {
        let stored = std::fs::read(format!("{ROOT}/tests/{name}")).unwrap();
        let certificate = Certificate::from_bytes(&stored).unwrap();
        assert_eq!(certificate.version, 1);
        assert_eq!(Certificate::from_bytes(&certificate.to_bytes()).unwrap(), certificate);
    }
}

#[test]
fn paths_that_are_not_utf8_have_separate_certificates() {
    let directory = Folder::new();
    directory.write("f.c", "int f(void) { return 1; }");
    // The second build replaces the certificates of the first.
    for _ in 0..2 {
        for byte in ["350", "351"] {
            let name = format!("\"$(printf '\\{byte}')\"");
            directory
                .run(0, &format!("regcert compile --certificates c clang-22 -c f.c -o {name}.o"));
            directory.run(0, &format!("cp examples/sum.ra {name}.ra"));
            directory.run(0, &format!("regcert validate {name}.ra --certificates c"));
        }
        directory.says(0, "regcert recheck c", "certificates accepted: 4 of 4");
    }
}

/// Release 0.1.0 wrote these certificates, and they are never regenerated.
#[test]
fn version_1_proofs_that_rest_on_false_facts_are_named() {
    let (directory, stored) = (Folder::new(), format!("{ROOT}/tests/cli/false-facts"));
    for (name, fact) in [
        ("landing-pad", "although it is written again"),
        ("thumb-setjmp", "eh_sjlj_setjmp_nofp` returns only once"),
        ("indirect-setjmp", "`CALL64r` returns only once"),
        ("signal-jump", "a second return comes only from a call"),
        ("global-register", "no call changes `$x20`"),
        ("high-byte", "`INLINEASM` accepts `$ch`"),
        ("memcpy-scratch", "`MEMCPY` accepts `$r12`"),
        ("stack-switch", "after the stack is switched"),
    ] {
        directory.says(3, &format!("regcert recheck '{stored}/{name}.cert'"), fact);
    }
    directory.says(
        0,
        &format!("regcert recheck --allow-undecided '{stored}'"),
        "accepted: 11 of 11",
    );
    // The invariants of `respill` are too weak for rule E6, but its allocation is right.
    for name in ["right-pad", "right-setjmp", "respill"] {
        directory.run(0, &format!("regcert recheck '{stored}/{name}.cert'"));
    }
}
