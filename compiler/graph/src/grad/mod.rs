//! Reverse-mode differentiation, as a transform from nodes to nodes. A gradient is an ordinary tensor: it is fused and
//! compiled like any other, and can be differentiated again.
//!
//! `sweep` walks back from a scalar, and asks a rule what each node's *cotangent*, the scalar's derivative by that node,
//! adds to those of its sources. A cotangent has its node's shape, and its type unless that is a half float.

mod folds;
mod indexed;
mod loops;
mod maps;
mod mark;
mod sweep;
mod views;
mod walk;

pub use mark::Mark;
pub(crate) use mark::Pull;
pub(crate) use walk::flattened;

use crate::expr::Expr;
use crate::promote::is_real;
use crate::tensor::Value;
use crate::{GraphError, Primitive, Tensor};
use lanevm_isa::Op;
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// What a gradient is taken by. Inputs with one name are one.
#[derive(PartialEq, Eq, Hash)]
enum Variable {
    Input(Arc<str>),
    Point(usize),
}

impl Variable {
    fn of(node: &Expr) -> Option<Variable> {
        match &node.primitive {
            Primitive::Input { name, .. } => Some(Variable::Input(name.clone())),
            Primitive::Mark(Mark::Point) => Some(Variable::Point(node.address())),
            _ => None,
        }
    }
}

/// The node that `by` stands for. Any other than an input or a point may have been merged into its users.
fn variable(by: &Value) -> Result<Expr, GraphError> {
    let mut node = by.array()?;
    if by.is_weak() && node.primitive == Primitive::Map(Op::Cvt) {
        node = node.sources[0].clone();
    }
    let name = if let Primitive::Input { name, .. } = &node.primitive { format!("`{name}`") } else { "it".into() };
    if !is_real(node.ty) {
        return Err(GraphError::types(format!("a gradient is taken by floats, but {name} holds {}", node.ty)));
    }
    let refusal = "a gradient is taken by an input, by an assigned name, or by an argument of `value_and_grad`";
    Variable::of(&node).map(|_| node).ok_or_else(|| GraphError::spelling(refusal))
}

fn scalar(of: &Value) -> Result<Expr, GraphError> {
    let of = of.array()?;
    if !of.shape.iter().all(|length| length.equals(1) == Some(true)) {
        let shape = &of.shape;
        return Err(GraphError::shapes(format!("needs a scalar, not the shape {shape}; take its sum or its mean")));
    } else if !is_real(of.ty) {
        return Err(GraphError::types(format!("needs a float, not {}", of.ty)));
    }
    Ok(of)
}

/// The gradients by those of `by` that `of` changes with, each with its position, in the order in which they are ready.
fn differentiate(of: &Value, by: &[&Value]) -> Result<Vec<(usize, Expr)>, GraphError> {
    let (of, by) = (scalar(of)?, by.iter().map(|by| variable(by)).collect::<Result<Vec<Expr>, GraphError>>()?);
    let mut positions: FxHashMap<Variable, Vec<usize>> = FxHashMap::default();
    for (position, variable) in by.iter().filter_map(Variable::of).enumerate() {
        positions.entry(variable).or_default().push(position);
    }
    let slot = |node: &Expr| Some(positions.get(&Variable::of(node)?)?[0]);
    let seed = of.widen().literal(1.0).broadcast_to(&of.shape);
    let found = sweep::sweep(&[(of.clone(), seed)], &slot, &|_| false)?;
    crate::verify::debug_verify(found.iter().map(|(_, gradient)| gradient), "differentiating");
    let each = found.into_iter().flat_map(|(slot, gradient)| {
        let gradient = gradient.cast(by[slot].ty).keeping(&of);
        Variable::of(&by[slot]).into_iter().flat_map(|own| &positions[&own]).map(move |&at| (at, gradient.clone()))
    });
    Ok(each.collect())
}

/// The gradients of `of` by those of `by` that it changes with, each with its position, in the order in which a backward
/// pass has them. Whatever uses them in that order lets go of each layer's activations soonest.
///
/// # Errors
/// A tensor that carries the error.
pub fn gradients(of: &Tensor, by: &[Tensor]) -> Result<Vec<(usize, Tensor)>, Tensor> {
    let values = [of].into_iter().chain(by).map(|tensor| tensor.value.as_ref().map_err(|_| tensor.clone()));
    let values = values.collect::<Result<Vec<&Value>, Tensor>>()?;
    let found = differentiate(values[0], &values[1..]).map_err(|error| Tensor::derive("grad", [], |[]| Err(error)))?;
    Ok(found.into_iter().map(|(at, gradient)| (at, Tensor { value: Ok(Value::Array(gradient)), name: None })).collect())
}

/// The name of each input that `results` depend on, with the serial number that it was made with.
pub fn inputs(results: &[Tensor]) -> Vec<(Arc<str>, u64)> {
    let named = |node: Expr| match &node.primitive {
        Primitive::Input { name, serial, .. } => Some((name.clone(), *serial)),
        _ => None,
    };
    walk::computed(results).into_iter().filter_map(named).collect()
}

/// The new value of each running average that the way to `results` adds to, as an update of its input.
pub fn running_averages(results: &[Tensor]) -> Vec<Tensor> {
    let noted = |node: Expr| match node.primitive {
        Primitive::Mark(Mark::Average { serial, momentum }) => Some((serial, (f64::from_bits(momentum), node))),
        _ => None,
    };
    // A copy that a checkpoint made has its original's number, and comes after it.
    let in_order: std::collections::BTreeMap<u64, _> =
        walk::computed(results).into_iter().rev().filter_map(noted).collect();
    let mut averages: Vec<[Expr; 2]> = Vec::new();
    for (momentum, node) in in_order.into_values() {
        let (input, sample) = (&node.sources[1], &node.sources[2]);
        let at = averages.iter().position(|own| own[0].address() == input.address()).unwrap_or_else(|| {
            averages.push([input.clone(), input.clone()]);
            averages.len() - 1
        });
        averages[at][1] = &averages[at][1] * (1.0 - momentum) + sample.cast(input.ty) * momentum;
    }
    let tensor = |node: Expr| Tensor { value: Ok(Value::Array(node)), name: None };
    averages.into_iter().map(|[input, value]| tensor(value).updates(&tensor(input))).collect()
}

impl Tensor {
    /// The gradient of this float scalar by `input`, whose type and shape it has. It is a tensor like any other, so it
    /// can be differentiated again, and a kernel that has the scalar as another result computes what they share once.
    ///
    /// `input` holds floats, and is from [`Tensor::input`] or a trainable weight. For any other tensor there is
    /// [`value_and_grad`](Self::value_and_grad). The gradient by an input that the scalar does not change with is zero.
    pub fn grad(&self, input: &Tensor) -> Tensor {
        self.grads(std::slice::from_ref(input)).remove(0)
    }

    /// The [gradient](Self::grad) by each of `inputs`, from one backward pass.
    pub fn grads(&self, inputs: &[Tensor]) -> Vec<Tensor> {
        let found = match gradients(self, inputs) {
            Ok(found) => found,
            Err(failed) => return vec![failed; inputs.len()],
        };
        let zeros = |input: &Tensor| {
            Tensor::derive("grad", [self, input], |[of, by]| {
                let by = variable(by)?;
                Ok(Value::Array(by.literal(0.0).broadcast_to(&by.shape).keeping(&by).keeping(&of.array()?)))
            })
        };
        let mut all: Vec<Tensor> = inputs.iter().map(zeros).collect();
        found.into_iter().for_each(|(position, gradient)| all[position] = gradient);
        all
    }

    /// The scalar that `function` gives for `at`, which are any tensors of floats, and its gradient by each of them.
    pub fn value_and_grad<const N: usize>(
        at: [&Tensor; N],
        function: impl FnOnce([&Tensor; N]) -> Tensor,
    ) -> (Tensor, [Tensor; N]) {
        let points = at.map(Tensor::point);
        let value = function(points.each_ref());
        let gradients = value.grads(&points);
        (value, std::array::from_fn(|position| gradients[position].clone()))
    }

    /// The same values, which gradients take for constants.
    #[doc(alias = "detach")]
    pub fn stop_gradient(&self) -> Tensor {
        self.marked("stop_gradient", |x| x.frozen())
    }

    /// `block(self)`, of which a gradient keeps only `self`. What the block computes from that is computed again in the
    /// backward pass, which so takes more time and less memory. No value changes.
    #[doc(alias = "remat")]
    pub fn checkpoint(&self, block: impl FnOnce(&Tensor) -> Tensor) -> Tensor {
        let entry = self.strong().point();
        Tensor::combine("checkpoint", [&entry, &block(&entry)], |[entry, result]| {
            // No rule takes `MOV` away, so nothing that is computed from it is merged with its original.
            let again = |node: &Expr| Ok((node.address() == entry.address()).then(|| entry.unary(Op::Mov)));
            let region = walk::Region::new(std::slice::from_ref(&result), |node| node.address() == entry.address());
            Ok(result.like(&region.copy(again, |_, copy| Ok(copy))?.of(&result)))
        })
    }

    /// The same values, as something to differentiate by.
    pub(crate) fn point(&self) -> Tensor {
        self.marked("value_and_grad", |x| x.marked(Mark::Point, &[]))
    }

    /// A weak number stays one.
    fn marked(&self, name: &str, mark: impl FnOnce(&Expr) -> Expr) -> Tensor {
        Tensor::derive(name, [self], |[value]| {
            Ok(match value {
                Value::Array(x) => Value::Array(mark(x)),
                Value::Weak(x) if is_real(x.ty) => Value::Weak(mark(x)),
                _ => value.clone(),
            })
        })
    }
}
