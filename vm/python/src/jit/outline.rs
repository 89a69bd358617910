//! The outline of a function, from the tuples of `lanevm._tracing.outline`.

use lanevm::trace::{self, Act, Piece, Step};
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use std::sync::Arc;

#[pyclass(frozen, module = "lanevm._native")]
pub struct Outline(pub Arc<trace::Outline>);

#[pymethods]
impl Outline {
    #[new]
    fn new(
        name: String,
        place: u32,
        parameters: Vec<String>,
        captured: Vec<String>,
        body: &Bound<PyAny>,
    ) -> PyResult<Outline> {
        Ok(Outline(Arc::new(trace::Outline { name, place, parameters, captured, body: block(body)? })))
    }
}

fn piece(piece: Bound<PyAny>) -> PyResult<Piece> {
    piece.extract().map(|(number, read)| Piece { number, read })
}

fn block(steps: &Bound<PyAny>) -> PyResult<Vec<Step>> {
    steps.try_iter()?.map(|own| step(own?.cast()?)).collect()
}

/// A step is its keyword, its place, and then the fields of its [`Act`].
fn step(step: &Bound<PyTuple>) -> PyResult<Step> {
    let field = |position: usize| step.get_item(position + 2);
    let blocks = |first: usize| PyResult::Ok([block(&field(first)?)?, block(&field(first + 1)?)?]);
    let act = match &*step.get_item(0)?.extract::<String>()? {
        "if" => Act::If(piece(field(0)?)?, blocks(1)?),
        "while" => Act::While(field(0)?.try_iter()?.map(|own| piece(own?)).collect::<PyResult<_>>()?, blocks(1)?),
        "for" => Act::For(field(0)?.extract()?, piece(field(1)?)?, blocks(2)?),
        "break" => Act::Break,
        "continue" => Act::Continue,
        "return" => Act::Return(piece(field(0)?)?),
        "raise" => Act::Raise(piece(field(0)?)?),
        _ => Act::Run(piece(field(0)?)?, field(1)?.extract()?),
    };
    Ok(Step { place: step.get_item(1)?.extract()?, act })
}
