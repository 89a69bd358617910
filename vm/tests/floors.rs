//! The modules of `src` stand in floors, so that no imports run in a circle.

use std::fs;
use std::path::{Path, PathBuf};

/// Lowest first. A module may import from those that come before it, on a lower floor or on its own.
const FLOORS: &[&[&str]] = &[
    &["error", "cancel", "float_mode", "system"],
    &["data", "signature", "limits", "program", "outputs"],
    &["disk", "runtime"],
    &["engine"],
    &["compiled", "repeat", "cache", "specialisations"],
    &["vm", "kernel", "profile", "report"],
    &["tensor", "files"],
    &["onnx"],
    &["nn", "train"],
    &["manual"],
];

fn files_under(path: PathBuf) -> Vec<PathBuf> {
    match fs::read_dir(&path) {
        Ok(entries) => entries.flat_map(|entry| files_under(entry.unwrap().path())).collect(),
        Err(_) => vec![path],
    }
}

/// The word after each path to the crate's root, in a module that lies `depth` below it. Of `crate::{..}` it is empty.
fn imports(source: &str, depth: usize) -> Vec<String> {
    let code: String = source.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
    // In a module of tests, `super` is the file itself.
    let code = code.split("#[cfg(test)]").next().unwrap().replace("pub(in crate::", "");
    let code = code.replace(&"super::".repeat(depth), "crate::");
    let word = |rest: &str| rest.chars().take_while(|&c| c.is_alphanumeric() || c == '_').collect();
    code.split("crate::").skip(1).map(word).collect()
}

#[test]
fn imports_are_found_in_every_spelling() {
    let source = "/// [`Vm`](crate::Vm)\nuse crate::{Array, Vm};\nuse super::bind;\nuse super::super::engine::Code;";
    assert_eq!(imports(source, 2), ["", "engine"]);
    assert_eq!(imports("fn f(_: &crate::vm::Vm, _: crate::Kernel) {}", 1), ["vm", "Kernel"]);
}

#[test]
fn each_module_imports_only_from_below_and_by_real_paths() {
    let (root, order) = (Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), FLOORS.concat());
    let mut faults = Vec::new();
    for file in files_under(root.clone()).into_iter().filter(|file| !file.ends_with("lib.rs")) {
        let path = file.strip_prefix(&root).unwrap().with_extension("");
        let names: Vec<&str> = path.iter().map(|name| name.to_str().unwrap()).filter(|&name| name != "mod").collect();
        let height = order.iter().position(|&name| name == names[0]);
        let allowed = &order[..=height.unwrap_or_else(|| panic!("`{}` is on no floor", names[0]))];
        let found = imports(&fs::read_to_string(&file).unwrap(), names.len());
        let wrong = found.into_iter().filter(|name| !allowed.contains(&name.as_str()));
        faults.extend(wrong.map(|name| format!("{}: crate::{name}", file.display())));
    }
    assert!(faults.is_empty(), "these are not modules below the one that imports them:\n{}", faults.join("\n"));
}
