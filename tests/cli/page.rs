//! The HTML report, in a real browser.

use crate::{Folder, reports};

/// The document once the scripts of `page`, which may have a fragment, have run.
fn rendered(folder: &Folder, page: &str) -> String {
    let script = format!(
        "chromium --headless --disable-gpu --disable-quic --no-first-run --disable-sync \
         --disable-background-networking --disable-component-update --user-data-dir=profile \
         $([ $(id -u) = 0 ] && echo --no-sandbox) --virtual-time-budget=20000 \
         --dump-dom \"file://$PWD/{page}\""
    );
    let document = folder.run(0, &script).stdout;
    document.split("<script id=\"data\"").next().unwrap().to_owned()
}

#[test]
fn a_study_has_plots_and_its_costliest_function_first() {
    let folder = Folder::new();
    folder.write("r", reports::study());
    folder.run(0, "regcert report r --html page.html");
    let page = rendered(&folder, "page.html");
    assert_eq!(page.matches("<figure>").count(), 2);
    let positions = ["f", "g", "h"].map(|name| page.find(&format!(">{name}</td>")).unwrap());
    assert!(positions.is_sorted());
}

#[test]
fn a_refutation_is_drawn_and_its_name_stays_text() {
    let folder = Folder::new();
    folder.write_hostile();
    folder.run(1, "regcert validate hostile.ra --json r; regcert report r --html page.html");
    let page = rendered(&folder, "page.html#0");
    assert!(page.contains("&lt;/script&gt;&lt;img src=x&gt;"));
    for drawn in
        ["on-path", " fault\" title=\"ret $q0\"", " cause\" title=\"call refresh\"", "writes q8"]
    {
        assert!(page.contains(drawn), "{drawn}");
    }
}
