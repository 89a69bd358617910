//! The examples in the manual, and the golden transcripts.

use crate::transcript::replay;
use crate::{files_in, repository};
use std::fs;
use std::path::PathBuf;

/// Each page, with its path from the repository's root.
fn manual() -> Vec<(PathBuf, String)> {
    let docs = files_in(&repository().join("docs")).into_iter();
    let names = docs.map(|path| format!("docs/{}", path.file_name().unwrap().display())).chain(["README.md".into()]);
    let pages = names.filter(|name| name.ends_with(".md")).map(|name| (repository().join(&name), name));
    pages.filter(|(path, _)| path.exists()).collect()
}

#[test]
fn the_manual_shows_what_its_commands_print() {
    assert!(manual().iter().map(|(path, _)| replay(path)).sum::<usize>() > 0);
}

#[test]
fn the_manuals_rust_examples_are_doctests() {
    let hosts = ["vm/src/manual.rs", "bench/src/lib.rs"];
    let included = hosts.map(|host| fs::read_to_string(repository().join(host)).unwrap()).concat();
    for (path, name) in manual() {
        let has_rust = fs::read_to_string(path).unwrap().contains("```rust");
        assert!(!has_rust || included.contains(&format!("\"../../{name}\"")), "add {name} to vm/src/manual.rs");
    }
}

#[test]
fn transcripts() {
    for path in files_in(&repository().join("vm/cli/tests/cli/transcripts")) {
        assert!(replay(&path) > 0, "{} has no command", path.display());
    }
}
