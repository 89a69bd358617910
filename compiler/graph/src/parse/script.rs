//! Translates one function of a Python file for actual arguments.

use super::fault::{Fault, Outcome, suggestion};
use super::specialise::{Assumptions, Given, Settled, settle};
use super::syntax::{self, Action, Definition, Passing, Statement};
use super::walk::Walker;
use super::{Bounds, lexer};
use crate::GraphError;
use crate::routine::Routine;

/// The function `name` of a file, or else its last.
fn find<'a>(statements: &'a [Statement<'a>], name: Option<&str>) -> Result<&'a Definition<'a>, GraphError> {
    let functions = || {
        statements.iter().rev().filter_map(|statement| match &statement.action {
            Action::Define(definition) if definition.body.is_some() => Some(&**definition),
            _ => None,
        })
    };
    functions().find(|own| name.is_none_or(|name| own.name == name)).ok_or_else(|| {
        GraphError::spelling(match name {
            Some(name) => {
                format!("the file has no function `{name}`{}", suggestion(name, functions().map(|own| own.name)))
            }
            None => "the file has no function; write one with `def`".into(),
        })
    })
}

/// What `read` gives for the top-level statements of `source`, and for the function that `name` chooses.
pub(super) fn with_function<T>(
    (file, source): (&str, &str),
    name: Option<&str>,
    bounds: Bounds,
    read: impl for<'a> FnOnce(&'a [lexer::Token<'a>], &'a [Statement<'a>], &'a Definition<'a>) -> Outcome<T>,
) -> Result<T, GraphError> {
    let place = |fault: Fault| fault.error.in_file(file, source, fault.span);
    let tokens = lexer::tokens(source).map_err(place)?;
    let statements = syntax::file(source, &tokens, bounds.depth).map_err(place)?;
    read(&tokens, &statements, find(&statements, name)?).map_err(place)
}

/// The names of the parameters of the function `name` of `source`, or else of its last.
///
/// # Errors
/// If `source` is not Python, or lacks the function. Messages call it `file`.
pub fn parameters(file: &str, source: &str, name: Option<&str>, bounds: Bounds) -> Result<Vec<String>, GraphError> {
    with_function((file, source), name, bounds, |_, _, function| {
        let named = function.parameters.iter().filter(|own| own.passing != Passing::Gathered);
        Ok(named.map(|own| own.name.into()).collect())
    })
}

/// The function `name` of `source`, or else its last, for `arguments`; and what that assumes of them, which it checks.
///
/// The routine takes the arguments in the order of the parameters, but for a weak number whose value is compiled in.
///
/// # Errors
/// The first thing that is wrong or not supported, with its line. Messages call the source `file`.
pub fn specialise_function(
    file: &str,
    source: &str,
    name: Option<&str>,
    arguments: &[Given<'_>],
    bounds: Bounds,
) -> Result<(Routine, Assumptions), GraphError> {
    with_function((file, source), name, bounds, |tokens, statements, function| {
        let Settled { outcome, conditions, assumptions } = settle(arguments, |context, inputs| {
            let build = |keeps_types| {
                let walker = Walker::new(context, bounds).keeping_types(keeps_types);
                walker.translate_function(source, tokens, statements, function, arguments, inputs)
            };
            build(false).and_then(|built| if built.drifts() { build(true) } else { Ok(built) })
        })?;
        let mut routine = outcome.finish(function.name, "function", &conditions)?;
        routine.draft.source = Some(file.into());
        Ok((routine, assumptions))
    })
}
