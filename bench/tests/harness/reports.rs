//! The files that the harness writes, from results that do not change.

use crate::{Folder, assert_contains, frozen};
use serde_json::{Value, json};

const AWKWARD: &str = r#"=1+2,"<script>alert('x')</script>" & | more"#;

/// The frozen results, with an awkward name for a category, a suite, a benchmark, a peer and more.
fn awkward() -> Value {
    let mut run = frozen();
    for pointer in ["/suites/0/category", "/suites/0/name", "/suites/0/benchmarks/0/name", "/platform/cpu"] {
        *run.pointer_mut(pointer).unwrap() = json!(AWKWARD);
    }
    run["suites"][0]["figures"][0] = json!({"name": AWKWARD, "value": 1, "unit": AWKWARD});
    run["suites"][0]["benchmarks"][0]["peers"][AWKWARD] = json!(5);
    (run["peer_versions"][AWKWARD], run["settings"]["revision"]) = (json!(AWKWARD), json!(AWKWARD));
    run
}

#[track_caller]
fn assert_within(old: &Value, new: &Value) {
    match old {
        Value::Object(fields) => fields.iter().for_each(|(key, value)| assert_within(value, &new[key])),
        Value::Array(items) => items.iter().enumerate().for_each(|(index, item)| assert_within(item, &new[index])),
        _ => assert_eq!(old, new),
    }
}

#[test]
fn every_field_of_version_1_is_kept_and_unknown_ones_are_ignored() {
    let (folder, mut run) = (Folder::new(), frozen());
    (run["later"], run["suites"][0]["benchmarks"][0]["later"]) = (json!(1), json!([2]));
    folder.write("old.json", run);
    folder.succeed("--load old.json --json new.json");
    assert_within(&frozen(), &folder.json("new.json"));
}

#[test]
fn names_stay_text_in_csv() {
    let folder = Folder::new();
    folder.write("run.json", awkward());
    folder.succeed("--load run.json --csv run.csv");
    let text = folder.read("run.csv");
    let mut reader = csv::Reader::from_reader(text.as_bytes());
    let (header, row) = (reader.headers().unwrap().clone(), reader.records().next().unwrap().unwrap());
    let field = |name: &str| &row[header.iter().position(|heading| heading == name).unwrap()];
    assert_eq!([field("category"), field("suite"), field("name")], [&format!("'{AWKWARD}"); 3]);
    assert_eq!([field("median_ns"), field("rust_ns"), field("torch_ns")], ["50", "20", ""]);
    assert_eq!(field(&format!("'{AWKWARD}_ns")), "5");
}

#[test]
fn the_page_has_every_chart_needs_no_other_file_and_keeps_names_as_text() {
    let (folder, mut earlier) = (Folder::new(), awkward());
    earlier["timestamp"] = json!("2025-01-01T00:00:00Z");
    folder.write("run.json", awkward());
    folder.write("earlier.json", earlier);
    folder.write("other-cpu.json", frozen());
    folder.succeed("--load run.json --html run.html --history .");
    let page = folder.read("run.html");
    for part in
        ["time against elements", "time over each peer", "Share of the machine", "<b>Trend</b>", "class=\"spark\""]
    {
        assert_contains(&page, part);
    }
    assert_contains(&page, "The trend leaves out 1 earlier run");
    assert_contains(&page, "=1+2,&quot;&lt;script&gt;alert(&#39;x&#39;)&lt;/script&gt;&quot; &amp; | more</td>");
    assert_eq!(page.matches("<script").count(), 1);
    for part in ["2,\"", "alert('", "http", "src=", "url(", "NaN"] {
        assert!(!page.contains(part), "the page has `{part}`");
    }
}

#[test]
fn a_markdown_table_replaces_only_the_one_for_its_thread_count() {
    let (folder, mut two_threads) = (Folder::new(), frozen());
    two_threads["settings"]["threads"] = json!(2);
    folder.write("one.json", frozen());
    folder.write("two.json", two_threads);
    folder
        .write("page.md", "Before\n<!-- results on 1 thread -->\nstale\n<!-- end of results on 1 thread -->\nAfter\n");
    folder.succeed("--load one.json --markdown page.md");
    folder.succeed("--load two.json --markdown page.md");
    let page = folder.read("page.md");
    assert!(page.starts_with("Before\n") && !page.contains("stale"), "{page}");
    assert_contains(&page, "<!-- end of results on 1 thread -->\nAfter\n\n<!-- results on 2 threads -->\n");
    assert_eq!(page.matches("| add/256 | 50.0 ns | *20.0 ns* | 400 ns | absent | **2.50** |\n").count(), 2, "{page}");

    folder.succeed("--load one.json --markdown page.md");
    assert_eq!(folder.read("page.md"), page);
}
