//! The math instructions: their recipes' form, their error, and the results that must be exact.

mod accuracy;
mod exact;
mod form;
mod measure;
mod spelled;

use lanevm_isa::{Op, Type};

const FLOATS: [Type; 2] = [Type::F32, Type::F64];

fn every_recipe() -> impl Iterator<Item = (Op, Type)> {
    measure::math_ops().flat_map(|op| FLOATS.map(|ty| (op, ty)))
}
