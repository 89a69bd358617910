//! Comparisons with earlier results.

use crate::{Folder, assert_contains, frozen};
use serde_json::{Value, json};

/// `run` with every time of its first benchmark multiplied by `factor`.
fn scaled(mut run: Value, factor: f64) -> Value {
    for list in ["rounds_ns", "samples_ns"] {
        let times = run["suites"][0]["benchmarks"][0][list].as_array_mut().unwrap();
        times.iter_mut().for_each(|time| *time = json!(time.as_f64().unwrap() * factor));
    }
    run
}

#[test]
fn the_status_tells_of_a_regression_beyond_the_threshold() {
    let folder = Folder::new();
    folder.write("old.json", frozen());
    folder.write("new.json", scaled(frozen(), 1.2));
    assert_contains(
        &folder.succeed("--load old.json --baseline old.json"),
        "0 regressions of more than 5.0% since old.json",
    );
    assert_contains(&folder.succeed("--load old.json --baseline new.json"), "improved -16.7%");
    assert_contains(&folder.succeed("--load new.json --baseline old.json --threshold 0.25"), "0 regressions");

    let outcome = folder.run("--load new.json --baseline old.json --json verdict.json");
    assert_eq!(outcome.status, Some(1));
    assert_contains(&outcome.stdout, "core/elementwise/add/256 takes 1.20 times as long");
    let verdict =
        |index: usize| folder.json("verdict.json")["suites"][0]["benchmarks"][index]["comparison"]["verdict"].clone();
    assert_eq!([verdict(0), verdict(1)], ["regressed", "unchanged"]);
}

#[test]
fn a_suspect_is_measured_again_before_the_alarm() {
    let (folder, selection) = (Folder::new(), "--filter elementwise/add/256 --time 1");
    folder.succeed(&format!("{selection} --json old.json"));
    folder.write("old.json", scaled(folder.json("old.json"), 1e-9));
    assert_eq!(
        folder.run(&format!("{selection} --filter cache/hit --baseline old.json --json new.json")).status,
        Some(1)
    );
    let suites = &folder.json("new.json")["suites"];
    assert_eq!(suites[0]["benchmarks"][0]["comparison"]["attempts"], 3);
    assert_eq!(suites[1]["benchmarks"][0]["comparison"], Value::Null);
}

#[test]
fn an_unusable_baseline_is_explained() {
    let folder = Folder::new();
    folder.write("now.json", frozen());
    let refuse = |content: String, message: &str| {
        folder.write("old.json", content);
        folder.refuse("--load now.json --baseline old.json", 1, message);
    };
    let with = |pointer: &str, value: Value| {
        let mut run = frozen();
        *run.pointer_mut(pointer).unwrap() = value;
        run.to_string()
    };
    refuse(frozen().to_string()[..200].into(), "cannot use the baseline: old.json is not a usable result file: EOF");
    refuse("{}".into(), "missing field `format_version`");
    refuse(with("/format_version", json!(99)), "it has format version 99, and this build reads version 1");
    refuse(with("/suites/0/benchmarks/0/samples_ns", json!([])), "core/elementwise/add/256 has no samples");
    refuse(with("/suites/0/benchmarks/0/rounds_ns/0", json!(-1)), "has a time that is missing, zero or negative");
    refuse(with("/suites", json!([])), "the baseline `old.json` has none of the selected benchmarks");
    refuse(with("/settings/threads", json!(7)), "it was measured with --threads 7, not 1");
    refuse(with("/settings/debug_build", json!(true)), "it is from a debug build, and this is an optimised one");

    folder.refuse(
        "--baseline now.json",
        1,
        "cannot compare with now.json: it is from another CPU (Example CPU, x86_64;",
    );
    folder.refuse("--baseline absent.json", 1, "cannot use the baseline: cannot read absent.json");
    folder.refuse("--baseline no-such-branch", 1, "the baseline `no-such-branch` is neither a file nor a git revision");
}
