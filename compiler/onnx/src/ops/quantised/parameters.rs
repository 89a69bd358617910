//! Checks the types and shapes of an operator's scales and zero points, which would otherwise just broadcast.

use crate::error::{Result, ensure, fail};
use crate::ops::{Call, dtype_of, is_real, position, shape_of};
use lanevm_graph::{Dim, Tensor, import};
use lanevm_isa::Type;

/// What may have a scale and a zero point of its own. One for the whole tensor is always allowed.
#[derive(Clone, Copy)]
enum Per {
    Tensor,
    /// Of the first input, as the attributes `axis` and `block_size` say.
    SliceOrBlock,
    Row,
    Column,
    Filter,
}

/// The positions of some codes, unless they are the result; of their scale, if they have one; and of their zero point.
struct Group(Option<usize>, Option<usize>, usize, Per);

fn groups(operator: &str, c: &Call) -> Vec<Group> {
    let input = |codes: usize, per: Per| Group(Some(codes), Some(codes + 1), codes + 2, per);
    let apart = |[codes, scale, zero_point]: [usize; 3], per: Per| Group(Some(codes), Some(scale), zero_point, per);
    let result = |scale: usize| Group(None, Some(scale), scale + 1, Per::Tensor);
    let like = |codes: usize, scale: usize| apart([codes, scale, scale + 1], Per::Tensor);
    match operator {
        "QuantizeLinear" => vec![Group(None, Some(1), 2, Per::SliceOrBlock)],
        "DequantizeLinear" => vec![input(0, Per::SliceOrBlock)],
        "MatMulInteger" => vec![Group(Some(0), None, 2, Per::Row), Group(Some(1), None, 3, Per::Column)],
        "ConvInteger" => vec![Group(Some(0), None, 2, Per::Tensor), Group(Some(1), None, 3, Per::Filter)],
        "QLinearMatMul" => vec![input(0, Per::Row), input(3, Per::Column), Group(None, Some(6), 7, Per::Row)],
        "QLinearConv" => vec![input(0, Per::Tensor), input(3, Per::Filter), result(6)],
        "QGemm" => {
            let per = if c.flag("transB", false).unwrap_or(false) { Per::Filter } else { Per::Column };
            vec![input(0, Per::Tensor), input(3, per), result(7)]
        }
        "DynamicQuantizeMatMul" => vec![input(1, Per::Column)],
        "MatMulIntegerToFloat" => vec![apart([0, 2, 4], Per::Row), apart([1, 3, 5], Per::Column)],
        "QAttention" => vec![apart([0, 3, 6], Per::Tensor), apart([1, 4, 7], Per::Column)],
        "QEmbedLayerNormalization" => (2..=6).map(|codes| apart([codes, codes + 6, codes + 11], Per::Tensor)).collect(),
        "QLinearAdd" | "QLinearMul" => vec![input(0, Per::Tensor), input(3, Per::Tensor), like(0, 6)],
        "QLinearWhere" => vec![input(1, Per::Tensor), input(4, Per::Tensor), like(1, 7)],
        "QLinearConcat" => {
            (2..c.inputs.len()).step_by(3).flat_map(|at| [input(at, Per::Tensor), like(at, 0)]).collect()
        }
        _ if operator.starts_with("QLinear") => vec![input(0, Per::Tensor), like(0, 3)],
        _ => Vec::new(),
    }
}

/// The shapes that a parameter of `codes` may have, besides those of one element.
fn shapes(c: &Call, codes: &Tensor, per: Per) -> Result<Vec<Vec<Dim>>> {
    let shape = shape_of(codes)?;
    let with = |axis: usize, length: Dim| [&shape[..axis], &[length], &shape[axis + 1..]].concat();
    // Stacks of matrices may have parameters for each matrix, or share them.
    let along = |kept: usize, summed: usize| {
        let stacked = with(summed, 1.into());
        let shared = stacked[shape.len() - 2..].to_vec();
        vec![vec![shape[kept].clone()], shared, stacked]
    };
    Ok(match (per, shape.len()) {
        (Per::Row, rank @ 2..) => along(rank - 2, rank - 1),
        (Per::Column, rank @ 2..) => along(rank - 1, rank - 2),
        (Per::Filter, 1..) => vec![vec![shape[0].clone()]],
        (Per::SliceOrBlock, rank) => {
            let axis = position(c.int("axis", 1)?, rank)?;
            if c.int("block_size", 0)? == 0 {
                return Ok(vec![vec![shape[axis].clone()]]);
            }
            let block = c.count("block_size", None)?;
            vec![with(axis, import::quotient(&(&shape[axis] + (block - 1)), block))]
        }
        _ => Vec::new(),
    })
}

/// If an open length is 1 in the present call, the model is read again with that written in.
fn may_be_single(parameter: &Tensor) -> bool {
    parameter.shape().is_some_and(|shape| shape.iter().all(|length| import::equal(length, 1) != Some(false)))
}

/// Checks the call of `operator`, if that is a quantised one.
pub(in crate::ops) fn check_parameters(operator: &str, c: &Call) -> Result<()> {
    for Group(codes, scale, zero_point, per) in groups(operator, c) {
        let own_type = codes.and_then(|at| c.input(at)).map(dtype_of).transpose()?;
        if let Some((at, dtype)) = codes.zip(own_type) {
            ensure!(Type::from(dtype).is_integer(), Type, "input {} must be integers, not {dtype}", at + 1);
        }
        let parameters = scale.map(|at| (at, "scale")).into_iter().chain([(zero_point, "zero point")]);
        for (at, what, given) in parameters.filter_map(|(at, what)| Some((at, what, c.input(at)?))) {
            let (dtype, name) = (dtype_of(given)?, format!("the {what}, input {}", at + 1));
            match own_type.filter(|_| at == zero_point) {
                Some(wanted) => ensure!(dtype == wanted, Type, "{name}, must be {wanted} like its codes, not {dtype}"),
                None if at == zero_point => ensure!(Type::from(dtype).is_integer(), Type, "{name}, cannot be {dtype}"),
                None => ensure!(is_real(dtype) || operator == "QuantizeLinear", Type, "{name}, cannot be {dtype}"),
            }
            let Some(codes) = c.input(codes.unwrap_or(0)).filter(|_| !may_be_single(given)) else { continue };
            let (shape, allowed) = (shape_of(given)?, shapes(c, codes, per)?);
            let is_like = |wanted: &Vec<Dim>| {
                wanted.len() == shape.len() && wanted.iter().zip(shape).all(|(a, b)| import::equal(a, b) != Some(false))
            };
            if !allowed.iter().any(is_like) {
                let other = allowed.first().map_or(String::new(), |wanted| format!(" or the shape {wanted:?}"));
                fail!(Shape, "{name}, must have one element{other}, not the shape {shape:?}");
            }
        }
    }
    Ok(())
}
