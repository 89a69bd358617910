//! Finds the names that an expression may take from its arguments, before their types are known.

use super::lexer::{Kind, tokenise, unescaped};
use crate::GraphError;
use rustc_hash::FxHashSet;

/// The names in `source` that may stand for arguments, in order: no function, attribute, keyword or earlier result.
///
/// # Errors
/// If `source` cannot be split into tokens.
pub fn input_names(source: &str) -> Result<Vec<String>, GraphError> {
    let kinds: Vec<Kind> = tokenise(source)?.into_iter().map(|token| token.kind).collect();
    let (mut names, mut known) = (Vec::new(), FxHashSet::default());
    for statement in kinds.split(|&kind| kind == Kind::Separator) {
        // The targets of `a = ...` or `a, b = ...`. A call or a subscript before the `=` reads its names.
        let equals = statement.iter().position(|&kind| kind == Kind::Symbol("=")).unwrap_or(0);
        let is_applied =
            |pair: &[Kind]| matches!(pair, [Kind::Name(_), next] if !matches!(next, Kind::Symbol("," | ")" | "]")));
        let is_target = |kind: &Kind| matches!(kind, Kind::Name(_) | Kind::Symbol("," | "(" | ")" | "[" | "]"));
        let assigns = statement[..equals].iter().all(is_target) && !statement[..equals].windows(2).any(is_applied);
        let (targets, value) = statement.split_at(if assigns { equals } else { 0 });
        for (at, kind) in value.iter().enumerate() {
            if let Kind::Name(name) = *kind
                && !matches!(value.get(at + 1), Some(Kind::Symbol("(" | "=")))
                && value[..at].last() != Some(&Kind::Symbol("."))
                && known.insert(name)
            {
                names.push(unescaped(name).into_owned());
            }
        }
        known.extend(targets.iter().filter_map(|kind| if let Kind::Name(name) = *kind { Some(name) } else { None }));
    }
    Ok(names)
}
