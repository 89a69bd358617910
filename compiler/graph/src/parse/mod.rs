//! Python: expressions over arrays, and files of functions.
//!
//! `syntax` parses the text, `walk` goes through the tree, and `build` holds what each operation of a function means.
//! `functions` has NumPy's functions that are tensor operations, and `library` those that are written in Python.

mod arguments;
mod build;
mod callee;
mod context;
mod fault;
mod functions;
mod lexer;
mod library;
mod names;
mod object;
mod script;
mod specialise;
mod stack;
mod syntax;
mod walk;

pub use callee::Callee;
pub use names::input_names;
pub use script::{parameters, specialise_function};
pub use specialise::{Assumptions, Form, Given, SHORT_AXIS, Translation, specialise};
pub use walk::trace;

use crate::{GraphError, Tensor};
use context::Context;
use walk::Walker;

/// How large an expression or a function may be.
#[derive(Clone, Copy)]
pub struct Bounds {
    /// Of brackets, calls, signs, powers and blocks.
    pub depth: usize,
    /// The most nodes and statements that it may build.
    pub nodes: usize,
}

impl Bounds {
    /// The depth bounds the parser's stack. Python's own parser stops there too.
    pub const WIDEST: Bounds = Bounds { depth: 200, nodes: usize::MAX };
}

fn too_deep(most: usize) -> String {
    format!("the expression nests more than {most} deep, the limit on expression-depth")
}

/// The results of `source`, named and in order. `inputs` gives the names that it may use.
///
/// # Errors
/// The first syntax, name, type or shape error, with its place in `source`; or if a result is no plain graph.
pub fn parse<'a>(
    source: &'a str,
    inputs: impl IntoIterator<Item = (&'a str, Tensor)>,
) -> Result<Vec<Tensor>, GraphError> {
    let (tokens, context, place) =
        (lexer::tokenise(source)?, Context::default(), |fault: fault::Fault| fault.error.at(source, fault.span));
    let statements = syntax::formula(source, &tokens, Bounds::WIDEST.depth).map_err(place)?;
    let mut walker = Walker::new(&context, Bounds::WIDEST);
    let results = walker
        .formula(&statements, &tokens, inputs.into_iter().map(|(name, input)| (name, input, None)))
        .map_err(place)?;
    results.iter().map(|(name, item)| item.result(name).map_err(place)).collect()
}
