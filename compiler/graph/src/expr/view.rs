//! Builds the nodes that move elements to places known from the shapes: views, reshapes and concatenations.

use super::Expr;
use crate::{Affine, AxisSet, Dim, Primitive, Shape};
use lanevm_isa::{MAX_RANK, Op, stop};
use smallvec::smallvec;

impl Affine {
    /// The subscript `position`, everywhere.
    pub fn at(position: impl Into<Dim>) -> Affine {
        Affine { start: position.into(), steps: smallvec![] }
    }

    /// The index along `axis` of the view.
    pub fn along(axis: usize) -> Affine {
        Affine::at(0).plus(axis, 1)
    }

    /// This subscript, plus `step` times the index along `axis` of the view.
    pub(crate) fn plus(mut self, axis: usize, step: i64) -> Affine {
        self.steps.push((axis as u8, step));
        self
    }

    /// This subscript of a view, for a view of that view under `outer`, in the canonical form for `shape`.
    ///
    /// Steps wrap, as subscripts do: one that overflows belongs to an axis that has no second element.
    pub fn compose(&self, outer: &[Affine], shape: &Shape) -> Affine {
        let (mut start, mut steps) = (self.start.clone(), [0_i64; MAX_RANK]);
        for &(axis, step) in &self.steps {
            let inner = &outer[usize::from(axis)];
            start = start + &inner.start * Dim::signed(step);
            for &(axis, factor) in &inner.steps {
                steps[usize::from(axis)] = steps[usize::from(axis)].wrapping_add(step.wrapping_mul(factor));
            }
        }
        let moving = (0..shape.len()).filter(|&axis| steps[axis] != 0 && !shape[axis].is_one());
        Affine { start, steps: moving.map(|axis| (axis as u8, steps[axis])).collect() }
    }
}

impl Expr {
    /// A view of shape `shape`, with a subscript for each of this node's axes. They stay in range.
    pub fn view(&self, shape: Shape, subscripts: impl IntoIterator<Item = Affine>) -> Expr {
        let outer: Vec<Affine> = subscripts.into_iter().collect();
        debug_assert_eq!(outer.len(), self.shape.len());
        let identity = |shape: &Shape| -> Vec<Affine> {
            (0..shape.len())
                .map(|axis| if shape[axis].is_one() { Affine::at(0) } else { Affine::along(axis) })
                .collect()
        };
        let (source, inner) = match &self.primitive {
            Primitive::View(inner) => (&self.sources[0], inner.to_vec()),
            _ => (self, identity(&self.shape)),
        };
        let subscripts: Vec<Affine> = inner.iter().map(|inner| inner.compose(&outer, &shape)).collect();
        if shape == source.shape && subscripts == identity(&shape) {
            return source.clone();
        }
        let view = Expr::new(Primitive::View(subscripts.into()), &[source], self.ty, shape.clone());
        view.counting(shape.iter().filter(|dim| !source.shape.contains(dim)).chain(outer.iter().map(|own| &own.start)))
    }

    /// A view of shape `shape`, in which `target` gives the axis that indexes each of this node's long ones.
    pub fn rearrange(&self, shape: Shape, target: impl Fn(usize) -> usize) -> Expr {
        let follow = |axis: usize| if self.shape[axis].is_one() { Affine::at(0) } else { Affine::along(target(axis)) };
        self.view(shape, (0..self.shape.len()).map(follow))
    }

    /// This node as a source of an element-wise node of shape `shape`, which [`Shape::broadcast`] gave.
    pub fn broadcast(&self, shape: &Shape) -> Expr {
        if self.shape.is_empty() { self.clone() } else { self.broadcast_to(shape) }
    }

    /// This node with the shape `shape`, even if it has rank 0. Lengths that may differ are compared at launch.
    pub fn broadcast_to(&self, shape: &Shape) -> Expr {
        if self.shape == *shape {
            return self.clone();
        }
        let added = shape.len() - self.shape.len();
        let (mut source, mut subscripts) = (self.clone(), Vec::new());
        for (axis, (own, wanted)) in self.shape.iter().zip(&shape[added..]).enumerate() {
            let equal = if own.is_one() { Some(false) } else { own.equals(wanted) };
            let stretched = equal != Some(true) && own.equals(1) == Some(true);
            if equal != Some(true) && !stretched && own.may_broadcast() {
                source = source.stretch_at_launch(axis, wanted);
            } else if equal != Some(true) && !stretched {
                source = source.provided_alike(own, wanted);
            }
            subscripts.push(if stretched { Affine::at(0) } else { Affine::along(axis + added) });
        }
        source.view(shape.clone(), subscripts)
    }

    /// This node with `length` elements along `axis`, where a launch must find that it has as many, or else one.
    fn stretch_at_launch(&self, axis: usize, length: &Dim) -> Expr {
        let (own, shape) = (Expr::length(&self.shape[axis]), self.shape.with(axis, length));
        let suits = own.binary(Op::Eq, Expr::length(length)) | own.binary(Op::Eq, 1.0);
        let message = "the shapes do not broadcast together: a length that depends on data is neither 1 nor the other";
        let inside = Expr::iota(&shape, axis).binary(Op::Min, own - 1.0);
        self.check(&suits, message).take_along(axis, &inside)
    }

    /// This node, marked as best stored in the order of its axes.
    pub fn dense(&self) -> Expr {
        Expr::new(Primitive::Dense, &[self], self.ty, self.shape.clone())
    }

    /// Whether this is a table of the program, but for moves, conversions and a zero point.
    pub fn is_table(&self) -> bool {
        let mut node = self.bare();
        while matches!(node.primitive, Primitive::View(_) | Primitive::Reshape | Primitive::Map(Op::Cvt))
            || (node.primitive == Primitive::Map(Op::Sub) && node.ty.is_integer() && node.sources[1].shape.is_empty())
        {
            node = node.sources[0].bare();
        }
        matches!(node.primitive, Primitive::Array(_))
    }

    /// Whether this is a view that only adds or drops axes of length 1.
    pub fn is_only_reshaped(&self) -> bool {
        let Primitive::View(view) = &self.primitive else { return false };
        let steps = view.iter().flat_map(|subscript| &subscript.steps);
        view.iter().all(|subscript| subscript.start.size() == Some(0) && subscript.steps.len() <= 1)
            && steps.clone().all(|step| step.1 == 1)
            && steps.clone().is_sorted_by(|a, b| a.0 < b.0)
            && steps.count() == self.shape.iter().filter(|dim| !dim.is_one()).count()
            && Dim::product(self.shape.iter()) == Dim::product(self.sources[0].shape.iter())
    }

    /// Inserts axes of length 1 at the positions `axes` of the result.
    pub fn insert_axes(&self, axes: AxisSet) -> Expr {
        let rank = self.shape.len() + axes.iter().count();
        let old: Vec<usize> = (0..rank).filter(|&axis| !axes.contains(axis)).collect();
        let mut dims = vec![Dim::from(1); rank];
        old.iter().zip(self.shape.iter()).for_each(|(&axis, dim)| dims[axis] = dim.clone());
        self.rearrange(dims.into_iter().collect(), |axis| old[axis])
    }

    /// The view whose axis `i` is this node's axis `order[i]`.
    pub fn permute(&self, order: &[usize]) -> Expr {
        let shape = order.iter().map(|&axis| self.shape[axis].clone()).collect();
        self.rearrange(shape, |axis| order.iter().position(|&own| own == axis).unwrap_or(axis))
    }

    /// The `length` elements `start`, `start + step` and so on along `axis`. They are in range.
    pub fn narrow(&self, axis: usize, start: &Dim, step: i64, length: &Dim) -> Expr {
        let subscript = |own: usize| if own == axis { Affine::at(start).plus(axis, step) } else { Affine::along(own) };
        self.view(self.shape.with(axis, length), (0..self.shape.len()).map(subscript))
    }

    /// The same elements, in row-major order, under a shape that has as many.
    pub fn reshape(&self, shape: Shape) -> Expr {
        let source = if self.primitive == Primitive::Reshape { &self.sources[0] } else { self };
        let long = |shape: &Shape| -> Vec<usize> { (0..shape.len()).filter(|&axis| !shape[axis].is_one()).collect() };
        let (old, new) = (long(&source.shape), long(&shape));
        if old.iter().map(|&axis| &source.shape[axis]).eq(new.iter().map(|&axis| &shape[axis])) {
            return source.rearrange(shape, |axis| new[old.partition_point(|&own| own < axis)]);
        }
        Expr::new(Primitive::Reshape, &[source], self.ty, shape.clone()).counting(shape.iter())
    }

    /// `parts` end to end along `axis`. There is at least one, and they have one type and rank. `None` if their other
    /// lengths differ, or compiling is stopped. Those that may differ are compared at launch.
    pub fn concatenate(parts: &[Expr], axis: usize) -> Option<Expr> {
        let common: Shape = parts[1..].iter().try_fold(parts[0].shape.clone(), |common, part| {
            stop::check().ok()?;
            let lengths = common.iter().zip(part.shape.iter()).enumerate();
            lengths
                .map(|(own, (a, b))| if own == axis { Some(a.clone()) } else { a.join(b) })
                .collect::<Option<Shape>>()
        })?;
        let fit = |part: &Expr| stop::check().ok().map(|()| part.fit(&common.with(axis, &part.shape[axis])));
        let fitted = parts.iter().map(fit).collect::<Option<Vec<Expr>>>()?;
        let total = parts.iter().fold(Dim::from(0), |total, part| total + &part.shape[axis]);
        Some(match &fitted[..] {
            [only] => only.clone(),
            _ => {
                let sources: Vec<&Expr> = fitted.iter().collect();
                Expr::new(Primitive::Concatenate(axis as u8), &sources, parts[0].ty, common.with(axis, &total))
            }
        })
    }

    /// This node under `shape`, whose lengths [`Dim::join`] gave. Those that may differ are compared at launch.
    pub fn fit(&self, shape: &Shape) -> Expr {
        let unknown = self.shape.iter().zip(shape.iter()).filter(|(own, wanted)| own.equals(*wanted) != Some(true));
        let checked = unknown.fold(self.clone(), |checked, (own, wanted)| checked.provided_alike(own, wanted));
        checked.rearrange(shape.clone(), |axis| axis)
    }

    /// The message has the formulas, and not their example values, since it serves every launch.
    fn provided_alike(&self, own: &Dim, wanted: &Dim) -> Expr {
        let message = match own.depends_on_data() || wanted.depends_on_data() {
            true => "two axes must have one length, but one that depends on data differs from the other".into(),
            false => format!("two axes must have one length, but {} and {} differ", own.as_ref(), wanted.as_ref()),
        };
        self.check(&Expr::length(own).binary(Op::Eq, Expr::length(wanted)), &message)
    }
}
