//! Triangles and diagonals.

use super::create::against_diagonal;
use crate::{Affine, Axes, Dim, GraphError, Shape, Tensor};
use lanevm_isa::Op;

impl Tensor {
    /// Each matrix with zeros above the diagonal that lies `offset` above the main one.
    pub fn tril(&self, offset: isize) -> Tensor {
        self.triangle("tril", Op::Ge, &offset.into())
    }

    /// Each matrix with zeros below the diagonal that lies `offset` above the main one.
    pub fn triu(&self, offset: isize) -> Tensor {
        self.triangle("triu", Op::Le, &offset.into())
    }

    /// With zeros where the row plus `offset` does not compare with the column as `kept` says.
    pub(crate) fn triangle(&self, name: &str, kept: Op, offset: &Dim) -> Tensor {
        self.transform(name, |x| {
            let shape: Shape = match &x.shape[..] {
                [] => return Err(GraphError::shapes("needs a matrix or a vector, not the shape []")),
                [length] => [length, length].into_iter().cloned().collect(),
                _ => x.shape.clone(),
            };
            Ok(against_diagonal(&shape, kept, offset).select(&x.broadcast(&shape), 0.0))
        })
    }

    /// The elements whose index along `columns` is `offset` more than that along `rows`. They form a new last axis.
    pub fn diagonal(&self, offset: isize, rows: isize, columns: isize) -> Tensor {
        self.transform("diagonal", |x| {
            let plane = Axes::from([rows, columns]).positions(&x.shape, 0)?;
            let starts = [offset.min(0), offset.max(0)].map(|start| Dim::from(start.unsigned_abs()));
            let length = (&x.shape[plane[0]] - &starts[0]).min(&x.shape[plane[1]] - &starts[1]).max(0);
            let others: Vec<usize> = (0..x.shape.len()).filter(|axis| !plane.contains(axis)).collect();
            let subscript = |axis: usize| match plane.iter().position(|&own| own == axis) {
                Some(side) => Affine::at(&starts[side]).plus(others.len(), 1),
                None => Affine::along(others.partition_point(|&other| other < axis)),
            };
            let shape = others.iter().map(|&axis| x.shape[axis].clone()).chain([length]).collect();
            Ok(x.view(shape, (0..x.shape.len()).map(subscript)))
        })
    }
}
