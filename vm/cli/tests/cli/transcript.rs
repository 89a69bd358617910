//! Replays a Markdown page: each `lasm` block is saved under its program's name, each `csv NAME` or `python NAME` block
//! under that name, and each `console` block is run.
//!
//! Only commands that start with `lanevm` or `cargo run --release --` are run. One may end in `> FILE`, and a `\` at
//! the end of a line continues it. In the output, `...` on a line of its own stands for any lines. With
//! `LANEVM_BLESS=1`, output that differs is written into the page.

use crate::{Scratch, default_engine};
use std::fs;
use std::path::Path;

const PROGRAMS: [&str; 2] = ["lanevm", "cargo run --release --"];

/// How clap ends the report of bad usage.
const USAGE_HINT: &str = "For more information, try '--help'.";

/// The number of commands that were run.
pub fn replay(path: &Path) -> usize {
    let (page, scratch) = (fs::read_to_string(path).unwrap(), Scratch::new());
    let (mut lines, mut fresh) = (page.lines().peekable(), Vec::<String>::new());
    let (mut in_console, mut commands, mut differences) = (false, 0, String::new());
    while let Some(line) = lines.next() {
        fresh.push(line.into());
        if line.starts_with("```") {
            in_console = line == "```console";
        }
        let block = || lines.clone().take_while(|line| *line != "```").collect::<Vec<&str>>();
        if let Some(name) = line.strip_prefix("```csv ").or(line.strip_prefix("```python ")) {
            scratch.write(name, block().join("\n"));
        } else if line == "```lasm" {
            let block = block();
            if let Some(name) = block.iter().find_map(|line| line.strip_prefix(".program ")?.split_whitespace().next())
            {
                scratch.write(&format!("{name}.lasm"), block.join("\n"));
            }
        }
        let command = line.strip_prefix("$ ").filter(|_| in_console).unwrap_or_default();
        let Some(arguments) = PROGRAMS.iter().find_map(|program| command.strip_prefix(program)) else { continue };
        if !arguments.starts_with(' ') {
            continue;
        }
        let mut arguments = arguments.to_owned();
        while arguments.ends_with('\\') {
            arguments.pop();
            fresh.extend(lines.next().inspect(|line| arguments += line).map(String::from));
        }
        let shown: Vec<&str> = std::iter::from_fn(|| lines.next_if(|l| !l.starts_with("$ ") && *l != "```")).collect();
        let output = execute(&scratch, &arguments);
        let mut found: Vec<&str> = output.lines().collect();
        // Pages show the wide engine. Where another one runs, the widths differ.
        let compared = |line: &&str| !line.contains("-bit vectors, ") || default_engine() == "wide";
        let [expected, actual] =
            [&shown, &found].map(|lines| lines.iter().copied().filter(compared).collect::<Vec<_>>());
        if matches(&expected, &actual) {
            found = shown;
        } else {
            differences += &format!("\n$ lanevm{arguments}\n--- shown\n{}\n--- found\n{output}", shown.join("\n"));
        }
        fresh.extend(found.into_iter().map(String::from));
        commands += 1;
    }
    if !differences.is_empty() {
        assert!(std::env::var_os("LANEVM_BLESS").is_some(), "{} differs:{differences}", path.display());
        fs::write(path, fresh.join("\n") + "\n").unwrap();
    }
    commands
}

/// What a terminal would show. The status and the stream must suit what is shown.
fn execute(scratch: &Scratch, arguments: &str) -> String {
    let redirected = arguments.rsplit_once(" > ").filter(|(_, file)| !file.contains([' ', '\'', '"']));
    let output = scratch.command(redirected.map_or(arguments, |parts| parts.0)).output().unwrap();
    let (stdout, stderr) = (String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap());
    let status = i32::from(!stderr.is_empty()) + i32::from(stderr.contains(USAGE_HINT));
    assert_eq!(output.status.code(), Some(status), "lanevm{arguments}: {stderr}");
    if status != 0 {
        assert!(stdout.is_empty() && stderr.starts_with("error: "), "lanevm{arguments}: {stdout}{stderr}");
        return stderr;
    }
    match redirected {
        Some((_, file)) => scratch.write(file, stdout),
        None if arguments.contains("--engine") => return stdout,
        None => return stdout.replace(&format!("on the {} engine", default_engine()), "on the wide engine"),
    }
    String::new()
}

/// Blank lines at the end, and spaces at the end of a line, do not count.
fn matches(shown: &[&str], found: &[&str]) -> bool {
    match (shown, found) {
        (["...", rest @ ..], _) => (0..=found.len()).any(|skipped| matches(rest, &found[skipped..])),
        ([line, shown @ ..], [other, found @ ..]) => line.trim_end() == other.trim_end() && matches(shown, found),
        _ => shown.iter().chain(found).all(|line| line.is_empty()),
    }
}
