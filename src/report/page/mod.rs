//! Self-contained HTML pages. Names reach them only through `maud`, which escapes, or as JSON.

mod audit;

pub use audit::audit;

use super::{Study, View, plots};
use crate::run::Result;
use indexmap::IndexSet;
use maud::{DOCTYPE, Markup, PreEscaped, html};
use serde_json::{Value, json};
use std::collections::HashMap;

const SCRIPT: &str = concat!(
    include_str!("dom.js"),
    include_str!("layout.js"),
    include_str!("function.js"),
    include_str!("study.js")
);
/// The page may load nothing.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'";

/// A page with regcert's style around `content`.
fn frame(title: &str, content: Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                title { (title) }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body { (content) footer { "regcert " (env!("CARGO_PKG_VERSION")) } }
        }
    };
    page.into_string()
}

/// A table whose first line is its headings, and whose first `names` columns are no numbers. Empty
/// columns are left out.
fn table(lines: &[Vec<String>], names: usize) -> Markup {
    let is_filled = |column: &usize| lines[1..].iter().any(|line| !line[*column].is_empty());
    let columns = Vec::from_iter((0..lines[0].len()).filter(is_filled));
    html! {
        table {
            @for (index, line) in lines.iter().enumerate() {
                tr {
                    @for &column in &columns {
                        @if index == 0 { th.name[column < names] { (line[column]) } }
                        @else { td.name[column < names] { (line[column]) } }
                    }
                }
            }
        }
    }
}

/// The page of a study. Each view comes with the position of its record.
pub(super) fn study(study: &Study, views: &[(usize, View)]) -> Result<String> {
    let failures: usize = study.summaries.values().map(|it| it.refuted + it.undecided).sum();
    let (count, missing) = (study.records.len(), study.missing_shards());
    // With no `<`, nothing in the data can end the script element.
    let data = data(study, views).to_string().replace('<', "\\u003c");
    let content = html! {
        main #study {
            h1 { "Register allocations" }
            p.verdict.bad[failures > 0] { (count - failures) " of " (count) " are proved." }
            @if !missing.is_empty() { p.verdict.bad { "Missing shards: " (missing.join(", ")) } }
            (table(&study.cells(), 1))
            @if study.rows.iter().any(|row| row.bound.is_some()) {
                p.faint {
                    "/ bound: summed spill cost over the summed lower bound · geomean: of that ratio \
                     for each function · above 0: functions that spill where the bound is zero"
                }
            }
            div.plots {
                @for plot in plots::all(study)? {
                    figure { figcaption { (plot.caption) } (PreEscaped(plot.svg)) }
                }
            }
            h2 { "Functions" }
            p.controls {
                input #filter type="search" placeholder="Filter by name or source" aria-label="Filter";
                select #measure aria-label="Measure" {
                    option value="spill" { "spill cost" }
                    option value="total" { "total cost" }
                    option value="ms" { "milliseconds to allocate" }
                }
                span #shown {}
            }
            table #functions {}
            p { button #more { "Show more" } }
        }
        main #function hidden {}
        script #data type="application/json" { (PreEscaped(data)) }
        script { (PreEscaped(SCRIPT)) }
    };
    Ok(frame("regcert report", content))
}

/// The functions, and the packed views that they refer to. Allocators share the source's.
fn data(study: &Study, views: &[(usize, View)]) -> Value {
    let views: HashMap<usize, &View> = views.iter().map(|(at, view)| (*at, view)).collect();
    let mut packed = IndexSet::<&str>::new();
    let mut result = |position: usize| {
        let record = &study.records[position];
        let view = views.get(&position).map(|view| [&view.source, &view.allocated]);
        json!({
            "allocator": record.pipeline(),
            "verdict": record.verdict,
            "spill": record.spill_cost,
            "total": record.total_cost,
            "ms": record.seconds.allocate * 1e3,
            "message": record.message,
            "view": view.map(|parts| parts.map(|part| packed.insert_full(part).0)),
        })
    };
    let function = |row: &super::Row| {
        let first = &study.records[row.records[0]];
        json!({
            "name": first.function,
            "source": first.source,
            "setting": first.setting,
            "instructions": first.instructions,
            "bound": row.bound,
            "results": row.records.iter().map(|&position| result(position)).collect::<Vec<_>>(),
        })
    };
    let functions: Vec<Value> = study.rows.iter().map(function).collect();
    json!({"functions": functions, "packed": Vec::from_iter(packed)})
}
