//! Changes of shape and of the order of axes.

use super::lengths::{check_rank, stretch, with_shape};
use crate::expr::Expr;
use crate::{Affine, Axes, AxisSet, Dim, GraphError, Shape, Tensor};

pub(crate) fn ravel(x: &Expr) -> Expr {
    x.reshape([Dim::product(x.shape.iter())].into_iter().collect())
}

/// `x` with `axes` merged into a last one, in their order.
pub(crate) fn merge_last(x: &Expr, axes: AxisSet) -> Result<Expr, GraphError> {
    let kept = (0..x.shape.len()).filter(|&axis| !axes.contains(axis));
    let merged = Dim::product(axes.iter().map(|axis| &x.shape[axis]));
    let shape: Shape = kept.clone().map(|axis| x.shape[axis].clone()).chain([merged]).collect();
    check_rank(shape.len())?;
    Ok(x.permute(&kept.chain(axes.iter()).collect::<Vec<usize>>()).reshape(shape))
}

/// The elements of `x` at `position` along `axis`, which leaves the shape.
pub(super) fn pick(x: &Expr, axis: usize, position: &Dim) -> Expr {
    let shape = x.shape.iter().enumerate().filter(|&(own, _)| own != axis).map(|(_, dim)| dim.clone()).collect();
    let subscript = |own| if own == axis { Affine::at(position) } else { Affine::along(own - usize::from(own > axis)) };
    x.view(shape, (0..x.shape.len()).map(subscript))
}

fn reshape(x: &Expr, mut dims: Vec<Dim>) -> Result<Expr, GraphError> {
    let size = Dim::product(x.shape.iter());
    let misfit = GraphError::shapes(format!("an array of shape {} cannot take the shape {dims:?}", x.shape));
    let open = |dim: &Dim| dim.as_ref().as_constant() == Some(-1);
    let mut x = x.clone();
    if let Some(axis) = dims.iter().position(open) {
        if dims[axis + 1..].iter().any(open) {
            return Err(GraphError::shapes("only one length may be -1"));
        }
        dims[axis] = 1.into();
        let rest = Dim::product(&dims);
        dims[axis] = match Dim::from(1).at_most(&rest) {
            Some(false) => return Err(misfit),
            Some(true) => size.floor_div(rest),
            // A factor that the shapes share cancels, even where it turns out to be 0.
            None if size.as_ref().exact_div(rest.as_ref()).is_some() => size.floor_div(rest),
            None => size.floor_div(rest.max(1)),
        };
    }
    let wanted = Dim::product(&dims);
    x = match size.equals(&wanted) {
        Some(false) => return Err(misfit),
        _ => x.provided_equal(
            &size,
            &wanted,
            GraphError::shapes("reshape: the shapes differ in their number of elements"),
        )?,
    };
    with_shape(dims, |shape| Ok(x.reshape(shape.clone())))
}

impl Tensor {
    /// The same elements, in row-major order, under another shape. One length may be -1, for whatever is left.
    pub fn reshape(&self, shape: impl IntoIterator<Item: Into<Dim>>) -> Tensor {
        self.transform("reshape", |x| reshape(&x, shape.into_iter().map(Into::into).collect()))
    }

    /// The elements in row-major order, along one axis.
    #[doc(alias = "flatten")]
    pub fn ravel(&self) -> Tensor {
        self.transform("ravel", |x| Ok(ravel(&x)))
    }

    /// Repeated to fill `shape`.
    pub fn broadcast_to(&self, shape: impl IntoIterator<Item: Into<Dim>>) -> Tensor {
        self.transform("broadcast_to", |x| with_shape(shape, |shape| stretch(&x, shape)))
    }

    /// With a new axis of length 1 at each of the positions `axes` of the result.
    pub fn expand_dims(&self, axes: impl Into<Axes>) -> Tensor {
        self.transform("expand_dims", |x| {
            let axes = axes.into();
            let added = axes.listed().ok_or_else(|| GraphError::shapes("needs the positions of the new axes"))?.len();
            check_rank(x.shape.len() + added)?;
            Ok(x.insert_axes(axes.positions(&x.shape, added)?.into_iter().collect()))
        })
    }

    /// Without `axes`, which have length 1. `..` takes out every axis whose length is known to be 1.
    pub fn squeeze(&self, axes: impl Into<Axes>) -> Tensor {
        self.transform("squeeze", |x| {
            let axes = axes.into();
            let chosen = |&axis: &usize| axes.listed().is_some() || x.shape[axis].equals(1) == Some(true);
            axes.resolve(&x.shape)?.iter().filter(chosen).rev().try_fold(x.clone(), |rest, axis| {
                if x.shape[axis].equals(1) == Some(false) {
                    return Err(GraphError::shapes(format!("axis {axis} of shape {} does not have length 1", x.shape)));
                }
                let error = GraphError::shapes(format!("squeeze: axis {axis} does not have length 1"));
                Ok(pick(&rest.provided_equal(&x.shape[axis], &1.into(), error)?, axis, &0.into()))
            })
        })
    }

    /// The tensor whose axis `i` is this one's axis `axes[i]`. `..` reverses the axes, as NumPy's `.T` does.
    #[doc(alias = "permute_dims")]
    pub fn transpose(&self, axes: impl Into<Axes>) -> Tensor {
        self.transform("transpose", |x| {
            let axes = axes.into();
            let mut order = axes.positions(&x.shape, 0)?;
            match axes.listed() {
                None => order.reverse(),
                Some(listed) if listed.len() != x.shape.len() => {
                    return Err(GraphError::shapes(format!(
                        "{listed:?} is not an order of the axes of shape {}",
                        x.shape
                    )));
                }
                Some(_) => {}
            }
            Ok(x.permute(&order))
        })
    }

    /// With the axes `a` and `b` in each other's place.
    pub fn swapaxes(&self, a: isize, b: isize) -> Tensor {
        self.transform("swapaxes", |x| {
            let mut order: Vec<usize> = (0..x.shape.len()).collect();
            order.swap(x.shape.axis(a)?, x.shape.axis(b)?);
            Ok(x.permute(&order))
        })
    }

    /// With the axes `source` at the positions `destination`, and the others in their old order.
    pub fn moveaxis(&self, source: impl Into<Axes>, destination: impl Into<Axes>) -> Tensor {
        self.transform("moveaxis", |x| {
            let (from, to) = (source.into().positions(&x.shape, 0)?, destination.into().positions(&x.shape, 0)?);
            if from.len() != to.len() {
                return Err(GraphError::shapes(format!("{} axes cannot move to {} places", from.len(), to.len())));
            }
            let mut others = (0..x.shape.len()).filter(|axis| !from.contains(axis));
            let at = |place| to.iter().position(|&own| own == place).map(|moved| from[moved]).or_else(|| others.next());
            Ok(x.permute(&(0..x.shape.len()).filter_map(at).collect::<Vec<usize>>()))
        })
    }

    /// With the elements along `axes` in reverse order.
    pub fn flip(&self, axes: impl Into<Axes>) -> Tensor {
        self.transform("flip", |x| {
            let reverse = |x: Expr, axis: usize| x.narrow(axis, &(&x.shape[axis] - 1), -1, &x.shape[axis]);
            Ok(axes.into().resolve(&x.shape)?.iter().fold(x, reverse))
        })
    }
}
