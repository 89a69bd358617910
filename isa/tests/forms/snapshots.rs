//! Sources beside what they give: the printed program, or the rendered error.
//!
//! A case is `=== title`, its source, `---`, and the expected text. A source that does not start with `.program`, or
//! with `; bare`, gets a `.program` line first.

use crate::{assert_file, assert_round_trips, read};
use lanevm_isa::text::{assemble, print};

fn check(path: &str, valid: bool) {
    let mut actual = String::new();
    for case in format!("\n{}", read(path)).split("\n=== ").skip(1) {
        let (title, rest) = case.split_once('\n').unwrap();
        let source = rest.split("\n---\n").next().unwrap().trim_end();
        let complete = source.starts_with(".program") || source.starts_with("; bare");
        let outcome = assemble(&format!("{}{source}\n", if complete { "" } else { ".program p\n" }));
        let shown = outcome.as_ref().map_or_else(|error| error.render("p.lasm"), print);
        assert_eq!(outcome.is_ok(), valid, "{title}:\n{shown}");
        outcome.iter().for_each(assert_round_trips);
        actual += &format!("=== {title}\n{source}\n---\n{}\n\n", shown.trim_end());
    }
    assert_file(path, &format!("{}\n", actual.trim_end()));
}

#[test]
fn accepted() {
    check("cases/accepted.txt", true);
}

#[test]
fn inlined() {
    check("cases/inlined.txt", true);
}

#[test]
fn syntax_errors() {
    check("cases/syntax_errors.txt", false);
}

#[test]
fn name_and_type_errors() {
    check("cases/name_and_type_errors.txt", false);
}

#[test]
fn function_errors() {
    check("cases/function_errors.txt", false);
}

#[test]
fn an_error_gives_its_position_in_characters() {
    let error = assemble("\u{feff}.program p\r\n\tMOV.f32 größe, wert\r\n").unwrap_err();
    assert_eq!((error.line, error.column, error.length), (2, 17, 4));
    assert_eq!(error.source_line, "\tMOV.f32 größe, wert");
    assert_eq!(error.to_string(), "line 2, column 17: unknown register `wert`");
}

#[test]
fn a_long_line_is_cut_around_the_span() {
    let ones = "1, ".repeat(10_000);
    let text = assemble(&format!(".program p\n.const t u8[9] = [{ones}300, {ones}]")).unwrap_err().render("p.lasm");
    let lines: Vec<&str> = text.lines().collect();
    assert!(lines[1].len() < 140 && lines[1].contains("| ...") && lines[1].ends_with("..."), "{text}");
    assert_eq!(lines[1].find("300"), lines[2].find("^^^"));
}
