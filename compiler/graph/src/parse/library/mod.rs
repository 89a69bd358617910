//! The functions that are written in Python: loops at heart, or compositions of NumPy's others.
//!
//! They are inlined like a user's helpers, so they get no help that those lack. A file is parsed when it is first used.

use super::syntax::{self, Block, Statement};
use super::{Bounds, lexer};
use crate::GraphError;
use std::sync::OnceLock;

/// Each file, after the modules whose functions it has, which spaces part. `complex` has NumPy's functions of complex values.
const FILES: &[(&str, &str)] = &[
    ("builtins", include_str!("python_builtins.py")),
    ("math", include_str!("python_math.py")),
    ("cmath", include_str!("python_cmath.py")),
    ("complex", include_str!("complex_values.py")),
    ("numpy", include_str!("arithmetic.py")),
    ("numpy complex", include_str!("assembling.py")),
    ("numpy", include_str!("calculus.py")),
    ("numpy", include_str!("convolution.py")),
    ("numpy", include_str!("counting.py")),
    ("numpy", include_str!("elements.py")),
    ("numpy", include_str!("indices.py")),
    ("numpy", include_str!("missing.py")),
    ("numpy", include_str!("moments.py")),
    ("numpy", include_str!("searching.py")),
    ("numpy", include_str!("selection.py")),
    ("numpy", include_str!("sequences.py")),
    ("numpy.fft", include_str!("fourier.py")),
    ("numpy.linalg", include_str!("linear_algebra.py")),
    ("numpy.linalg matrix_products", include_str!("matrix_products.py")),
    ("scipy.special", include_str!("special_bessel.py")),
    ("scipy.special", include_str!("special_elementary.py")),
    ("scipy.special", include_str!("special_gamma.py")),
    ("scipy.special", include_str!("special_normal.py")),
    ("special_common", include_str!("special_common.py")),
    ("special_tables", include_str!("special_tables.py")),
];

/// The position of the file that defines the function at the dotted `path`, and its name there.
pub(super) fn find(path: &str) -> Option<(usize, &str)> {
    let (module, name) = path.rsplit_once('.')?;
    let header = format!("\ndef {name}(");
    let defines =
        |&(modules, source): &(&str, &str)| modules.split(' ').any(|own| own == module) && source.contains(&header);
    Some((FILES.iter().position(defines)?, name))
}

/// Fails only if compiling is stopped.
pub(super) fn statements(file: usize) -> Result<&'static [Statement<'static>], GraphError> {
    static PARSED: [OnceLock<Block<'static>>; FILES.len()] = [const { OnceLock::new() }; FILES.len()];
    if let Some(statements) = PARSED[file].get() {
        return Ok(statements);
    }
    let source = FILES[file].1;
    let parsed = lexer::tokens(source).and_then(|tokens| syntax::file(source, &tokens, Bounds::WIDEST.depth));
    let parsed = parsed.map_err(|fault| fault.error.at(source, fault.span))?;
    Ok(PARSED[file].get_or_init(|| parsed))
}
