//! The operations of neural networks, with PyTorch's conventions. Layers, expressions and imported models share them.
//!
//! An array with spatial axes is `[batch, channels, spatial...]`. As everywhere, an error travels in the tensor.

mod attention;
mod conv;
mod dropout;
mod loss;
mod norm;
mod pool;
mod recur;
mod state;
mod transposed;
mod weights;
mod window;

pub use attention::{Attending, Layout, attention, attention_with, times_cache};
pub use conv::conv;
pub use dropout::{Dropping, dropout};
pub use loss::{Reduction, binary_cross_entropy, binary_cross_entropy_with_logits, cross_entropy, mse_loss};
pub use norm::{batch_norm, batch_norm_training, layer_norm, rms_norm};
pub use pool::{adaptive_average_pool, adaptive_max_pool, average_pool, max_pool, windows};
pub use recur::{Looping, recur, recur_resizing, recur_while};
pub use state::{constant, leading, overwrite};
pub use transposed::conv_transpose;
pub use weights::{PerBlock, Weights, ZeroPoints, times_weights};
pub use window::Sliding;

use crate::expr::Expr;
use crate::promote::is_real;
use crate::{Dim, GraphError, Shape, Tensor};

/// The operation `name` on those of `operands` that are present, in their common type. Half floats are widened for
/// `body`, and its result is rounded back.
fn apply<const N: usize, const M: usize>(
    name: &str,
    needed: [&Tensor; N],
    optional: [Option<&Tensor>; M],
    body: impl FnOnce([Expr; N], [Option<Expr>; M]) -> Result<Expr, GraphError>,
) -> Tensor {
    Tensor::combine_all(name, needed.into_iter().chain(optional.into_iter().flatten()), |all| {
        let mut rest = all[N..].iter().map(Expr::widen);
        let result =
            body(std::array::from_fn(|at| all[at].widen()), optional.map(|own| own.and_then(|_| rest.next())))?;
        Ok(if all[0].ty.is_half() { result.cast(all[0].ty) } else { result })
    })
}

fn require_floats(x: &Expr) -> Result<(), GraphError> {
    if is_real(x.ty) { Ok(()) } else { Err(GraphError::types(format!("needs floats, not {}", x.ty))) }
}

/// `parameter`, which is the `what` of an operation, under the shape `wanted`.
fn shaped(parameter: &Expr, what: &str, wanted: &[Dim]) -> Result<Expr, GraphError> {
    let (own, wanted): (_, Shape) = (&parameter.shape, wanted.iter().cloned().collect());
    if own.len() != wanted.len() || own.iter().zip(&*wanted).any(|(a, b)| a.join(b).is_none()) {
        return Err(GraphError::shapes(format!("the {what} has the shape {own}, but must have {wanted}")));
    }
    Ok(parameter.fit(&wanted))
}
