//! Obligations as an SMT-LIB 2 script.

use super::Obligation;
use super::terms::{Id, Node, Terms};
use rustc_hash::FxHashSet;

const PREAMBLE: &str = "\
; Obligations of one register allocation. `unsat` means that all are valid.
; One that recurs is stated once, under the name of its first place.
(set-info :smt-lib-version 2.6)
(set-logic QF_UFBV)
";

fn sort(width: u32) -> String {
    if width == 0 { "Bool".to_owned() } else { format!("(_ BitVec {width})") }
}

fn definition(terms: &Terms, id: Id) -> String {
    let (width, name) = (terms.width(id), terms.declared_name(id).unwrap_or_default());
    let operator = match terms.node(id) {
        Node::Symbol(_) | Node::Apply { inputs: None, .. } => return name,
        Node::Number(value) => return format!("(_ bv{value} {width})"),
        Node::Ones => return format!("(bvnot (_ bv0 {width}))"),
        Node::Apply { .. } => &name,
        Node::Extract(_, low) => &format!("(_ extract {} {low})", low + width - 1),
        Node::Concat(..) => "concat",
        Node::BitOr(..) => "bvor",
        Node::Equal(..) => "=",
        Node::AtMost(..) => "bvule",
        Node::Not(_) => "not",
        Node::Either(..) => "or",
        Node::Both(..) => "and",
    };
    let parts: Vec<String> = terms.node(id).parts().map(|part| format!("t{}", part.0)).collect();
    format!("({operator} {})", parts.join(" "))
}

pub(super) fn script(terms: &Terms, obligations: &[Obligation]) -> String {
    let (mut script, mut declared) = (PREAMBLE.to_owned(), FxHashSet::default());
    for id in terms.closure(obligations.iter().map(|obligation| obligation.formula)) {
        let result = sort(terms.width(id));
        if let Some(name) = terms.declared_name(id).filter(|name| declared.insert(name.clone())) {
            let inputs: String =
                terms.node(id).parts().map(|inputs| sort(terms.width(inputs))).collect();
            script += &format!("(declare-fun {name} ({inputs}) {result})\n");
        }
        script += &format!("(define-fun t{} () {result} {})\n", id.0, definition(terms, id));
    }
    let (mut stated, mut names) = (FxHashSet::default(), String::new());
    for (index, obligation) in
        obligations.iter().filter(|obligation| stated.insert(obligation.formula)).enumerate()
    {
        script += &format!("(define-fun {obligation}.{index} () Bool t{})\n", obligation.formula.0);
        names += &format!("\n  {obligation}.{index}");
    }
    script + &format!("(assert (not (and true{names})))\n(check-sat)\n")
}
