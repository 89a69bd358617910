//! NumPy's indexing: which elements a list of subscripts selects, and reading them.

use super::lengths::{check_rank, elements, formula, natural};
use super::reshape::ravel;
use crate::expr::Expr;
use crate::subscript::Kind;
use crate::tensor::Value;
use crate::{Affine, Dim, GraphError, Primitive, Shape, Subscript, Tensor};
use lanevm_isa::{Op, Scalar, Type};

/// A list of up to so many channels is read by shuffles, where a gather would go element by element.
const MAX_CHANNELS: usize = 4;

/// Where a slice starts, and how many elements it has.
pub(super) struct Slice {
    pub first: Dim,
    pub count: Dim,
}

/// `position` counted from the start of an axis, and `x` with any check that this takes.
fn from_start(x: Expr, axis: usize, position: &Dim) -> Result<(Expr, Dim), GraphError> {
    match Dim::from(0).at_most(position) {
        Some(false) => Ok((x.clone(), position + &x.shape[axis])),
        None if position.depends_on_data() => {
            // All positions before the axis are alike, as are all after it. One more than the position is not negative.
            let (given, length) = (Expr::length(position), Expr::length(&x.shape[axis]));
            let found = given.binary(Op::Lt, 0.0).select(&(&given + &length), &given);
            let next = found.binary(Op::Max, -1.0).binary(Op::Min, length) + 1.0;
            let bound = (&x.shape[axis] + 1).as_ref().capacity();
            Ok((x, Dim::derived(&[position], &next, bound) - 1))
        }
        _ => Ok((natural(x, position, "a subscript that is a formula")?, position.clone())),
    }
}

impl Slice {
    /// Python's `start:stop:step` along `axis`, and `x` with any check that it takes.
    pub fn new(mut x: Expr, axis: usize, bounds: [Option<&Dim>; 2], step: i64) -> Result<(Expr, Slice), GraphError> {
        if step == 0 {
            return Err(GraphError::shapes("the step of a slice may not be 0"));
        }
        let mut positions = [None, None];
        for (position, bound) in positions.iter_mut().zip(bounds) {
            if let Some(bound) = bound {
                let found;
                (x, found) = from_start(x, axis, bound)?;
                *position = Some(found);
            }
        }
        // A bound is clamped only at the end where it would lengthen the slice. Beyond the other, the slice is empty.
        let ([start, stop], length) = (positions, &x.shape[axis]);
        let (first, span) = if step > 0 {
            let first = start.map_or(0.into(), |start| start.max(0));
            (first.clone(), stop.map_or(length.clone(), |stop| stop.min(length)) - first)
        } else {
            let first = start.map_or(length - 1, |start| start.min(length - 1));
            (first.clone(), first - stop.map_or((-1).into(), |stop| stop.max(-1)))
        };
        let stride = Dim::signed(step.unsigned_abs());
        let count = (span + &stride - 1).floor_div(stride).max(0);
        Ok((x, Slice { first: if count.size() == Some(0) { 0.into() } else { first }, count }))
    }
}

/// How the subscript along one axis of an array follows from a place in the selection.
enum Place {
    At(Dim),
    /// By this step along this axis of the selection.
    Run(Dim, i64, usize),
    /// By positions that are in range, and broadcast to the selection's shape.
    Listed(Expr),
}

/// The elements of an array that some subscripts select.
pub(super) struct Selection {
    /// The array, with the checks that the subscripts take.
    pub array: Expr,
    pub shape: Shape,
    /// For each axis of the array.
    places: Vec<Place>,
}

/// A subscript whose tensor, if it has one, is known to be of integers or `bool`.
pub(super) enum Key {
    Basic(Kind),
    Positions(Expr),
    /// With the number of elements that it selects, if that is known.
    Mask(Expr, Option<Dim>),
}

impl Key {
    /// The keys of `subscripts`, or the first tensor among them that carries an error.
    pub fn all(subscripts: impl IntoIterator<Item: Into<Subscript>>) -> Result<Vec<Key>, Tensor> {
        let key = |Subscript(kind)| {
            let (tensor, count) = match kind {
                Kind::Array(tensor) => (tensor, None),
                Kind::Counted(mask, count) => (mask, Some(count)),
                _ => return Ok(Key::Basic(kind)),
            };
            match tensor.value.as_ref().ok().and_then(|value| formula(value, &mut |_| None)) {
                Some(position) => Ok(Key::Basic(Kind::At(position))),
                None => match tensor.transform("index", integers) {
                    Tensor { value: Ok(Value::Array(x)), .. } if x.ty == Type::Bool => Ok(Key::Mask(x, count)),
                    Tensor { value: Ok(Value::Array(x)), .. } => Ok(Key::Positions(x)),
                    failed => Err(failed),
                },
            }
        };
        subscripts.into_iter().map(Into::into).map(key).collect()
    }

    /// The number of the array's axes that it stands for.
    fn rank(&self) -> usize {
        match self {
            Key::Basic(Kind::NewAxis | Kind::Ellipsis) => 0,
            Key::Mask(mask, _) => mask.shape.len(),
            _ => 1,
        }
    }
}

/// An empty list has no type of its own, and serves as positions.
pub(crate) fn integers(x: Expr) -> Result<Expr, GraphError> {
    match x.ty {
        ty if ty.is_integer() || ty == Type::Bool => Ok(x),
        _ if x.shape.iter().any(|dim| dim.size() == Some(0)) => Ok(x.cast(Type::I64)),
        ty => Err(GraphError::types(format!("indices must be integers or bool, not {ty}"))),
    }
}

/// `position` counted from the start, and `x` provided that it is in range along `axis`.
fn locate(x: Expr, axis: usize, position: &Dim) -> Result<(Expr, Dim), GraphError> {
    let (x, found) = from_start(x, axis, position)?;
    let (zero, last) = (Dim::from(0), &x.shape[axis] - 1);
    if zero.at_most(&found) == Some(false) || found.at_most(&last) == Some(false) {
        return Err(GraphError::shapes(format!("{position} is out of range for axis {axis} of shape {}", x.shape)));
    }
    let error = || GraphError::shapes(format!("an index is out of range for axis {axis}"));
    Ok((x.provided_at_most(&zero, &found, error())?.provided_at_most(&found, &last, error())?, found))
}

/// `indices` as positions from the start of `axis`. A list that is written out is checked at once.
pub(super) fn positions(x: &Expr, axis: usize, indices: &Expr) -> Result<Expr, GraphError> {
    let listed = elements(indices).unwrap_or_default().into_iter().map(Scalar::to_i128);
    for end in [listed.clone().min(), listed.max()].into_iter().flatten() {
        locate(x.clone(), axis, &Dim::signed(end))?;
    }
    let what = match &x.bare().primitive {
        Primitive::Input { name, .. } => format!("axis {axis} of `{name}`"),
        _ => format!("axis {axis}"),
    };
    Ok(indices.subscript(&x.shape[axis], &what))
}

/// For each axis of `mask`, the indices along it of the elements that are true, in row-major order. `count` is
/// their number, if that has a count already.
fn nonzero(mask: &Expr, count: Option<&Dim>) -> Vec<Expr> {
    let flat = ravel(mask);
    let mut rest = match elements(mask) {
        Some(truths) => {
            let chosen = (0..truths.len()).filter(|&position| truths[position].bits() != 0);
            let chosen: Vec<Scalar> = chosen.map(|position| Scalar::from_bits(Type::I64, position as u64)).collect();
            Expr::array(Type::I64, [chosen.len().into()].into_iter().collect(), &chosen)
        }
        None => flat.compress(&Expr::iota(&flat.shape, 0), count),
    };
    let mut indices = Vec::new();
    for length in mask.shape.iter().skip(1).rev().map(Expr::length) {
        indices.push(rest.binary(Op::Rem, &length));
        rest = rest / length;
    }
    indices.push(rest);
    indices.reverse();
    indices
}

/// `mask` under the lengths that `x` has from `axis` on.
pub(super) fn fit_mask(x: &Expr, axis: usize, mask: &Expr) -> Result<Expr, GraphError> {
    let covered = x.shape.get(axis..axis + mask.shape.len());
    match covered.filter(|covered| covered.iter().zip(&*mask.shape).all(|(a, b)| a.join(b).is_some())) {
        Some(covered) => Ok(mask.fit(&covered.iter().cloned().collect())),
        None => {
            let (mask, shape) = (&mask.shape, &x.shape);
            Err(GraphError::shapes(format!("a mask of shape {mask} does not match the shape {shape} from axis {axis}")))
        }
    }
}

impl Selection {
    pub fn new(mut x: Expr, keys: &[Key]) -> Result<Selection, GraphError> {
        let given: usize = keys.iter().map(Key::rank).sum();
        let Some(free) = x.shape.len().checked_sub(given) else {
            return Err(GraphError::shapes(format!("{given} subscripts are too many for the shape {}", x.shape)));
        };
        let rest = match keys.iter().filter(|key| matches!(key, Key::Basic(Kind::Ellipsis))).count() {
            0 => Some(&Key::Basic(Kind::Ellipsis)),
            1 => None,
            _ => return Err(GraphError::shapes("only one subscript may be `...`")),
        };
        let (mut dims, mut places, mut lists) = (Vec::new(), Vec::new(), Vec::new());
        // Each run of adjacent subscripts that are not slices, by the number of axes that come before it.
        let (mut runs, mut in_run) = (Vec::new(), false);
        for key in keys.iter().chain(rest) {
            let axis = places.len();
            let picks = matches!(key, Key::Basic(Kind::At(_)) | Key::Positions(_) | Key::Mask(..));
            runs.extend((picks && !in_run).then_some(dims.len()));
            in_run = picks;
            match key {
                Key::Basic(Kind::At(position)) => {
                    let found;
                    (x, found) = locate(x, axis, position)?;
                    places.push(Place::At(found));
                }
                Key::Basic(Kind::Slice { start, stop, step }) => {
                    let slice;
                    (x, slice) = Slice::new(x, axis, [start.as_ref(), stop.as_ref()], *step)?;
                    places.push(Place::Run(slice.first, *step, dims.len()));
                    dims.push(slice.count);
                }
                Key::Basic(Kind::Ellipsis) => {
                    places.extend((0..free).map(|own| Place::Run(0.into(), 1, dims.len() + own)));
                    dims.extend_from_slice(&x.shape[axis..axis + free]);
                }
                Key::Basic(_) => dims.push(1.into()),
                Key::Positions(indices) => {
                    lists.push(indices.shape.clone());
                    places.push(Place::Listed(positions(&x, axis, indices)?));
                }
                Key::Mask(mask, count) => {
                    let indices = nonzero(&fit_mask(&x, axis, mask)?, count.as_ref());
                    lists.push(indices[0].shape.clone());
                    if mask.shape.is_empty() {
                        // It indexes no axis, so nothing else holds on to its count.
                        x = x.keeping(&indices[0]);
                    }
                    places.extend(indices.into_iter().take(mask.shape.len()).map(Place::Listed));
                }
            }
        }
        let listed = lists.iter().try_fold(Shape::default(), |all, shape| all.broadcast(shape)).ok_or_else(|| {
            let shapes: Vec<String> = lists.iter().map(Shape::to_string).collect();
            GraphError::shapes(format!("indices of the shapes {} do not broadcast together", shapes.join(" and ")))
        })?;
        // The lists' axes take the lists' place if those stand together, and otherwise come first.
        let at = if let [only] = runs[..] { only } else { 0 };
        check_rank(dims.len() + listed.len())?;
        dims.splice(at..at, listed.iter().cloned());
        let shape: Shape = dims.into_iter().collect();
        for place in &mut places {
            match place {
                Place::Run(_, _, axis) if *axis >= at => *axis += listed.len(),
                Place::Listed(indices) => {
                    *indices = indices.broadcast_to(&listed).rearrange(shape.clone(), |own| at + own)
                }
                _ => {}
            }
        }
        Ok(Selection { array: x, shape, places })
    }

    /// For each axis of the array, the subscript at each place of the selection.
    pub fn indices(&self) -> Vec<Expr> {
        let index = |place: &Place| match place {
            Place::At(position) => Expr::length(position),
            Place::Run(first, 1, axis) if first.size() == Some(0) => Expr::iota(&self.shape, *axis),
            Place::Run(first, step, axis) => {
                Expr::iota(&self.shape, *axis) * Expr::length(&(*step).into()) + Expr::length(first)
            }
            Place::Listed(indices) => indices.clone(),
        };
        self.places.iter().map(index).collect()
    }

    /// The elements as views side by side, if `keys` are slices and then a short list, written out, for the last axis.
    fn channels(&self, keys: &[Key]) -> Option<Expr> {
        let ([.., Key::Positions(list)], [slices @ .., Place::Listed(_)]) = (keys, &self.places[..]) else {
            return None;
        };
        let listed =
            elements(list).filter(|listed| list.shape.len() == 1 && (2..=MAX_CHANNELS).contains(&listed.len()))?;
        let (last, length) = (self.shape.len() - 1, self.array.shape[slices.len()].size()?);
        let run = |place: &Place| match place {
            Place::Run(first, step, axis) => Some(Affine::at(first).plus(*axis, *step)),
            _ => None,
        };
        let slices: Vec<Affine> = slices.iter().map(run).collect::<Option<_>>()?;
        let channel = |position: &Scalar| {
            let at = Affine::at(Dim::signed(position.to_i128().rem_euclid(length as i128)));
            self.array.view(self.shape.with(last, &1.into()), slices.iter().cloned().chain([at]))
        };
        Expr::concatenate(&listed.iter().map(channel).collect::<Vec<Expr>>(), last)
    }

    fn read(&self) -> Expr {
        let affine = |place: &Place| match place {
            Place::At(position) => Some(Affine::at(position)),
            Place::Run(first, step, axis) => Some(Affine::at(first).plus(*axis, *step)),
            Place::Listed(_) => None,
        };
        match self.places.iter().map(affine).collect::<Option<Vec<Affine>>>() {
            Some(subscripts) => self.array.view(self.shape.clone(), subscripts),
            None => self.array.gather(&self.shape, &self.indices()),
        }
    }
}

/// The elements at `inside`, which are in range, along `axis`. Their axes take its place.
pub(super) fn take(x: &Expr, axis: usize, inside: &Expr) -> Result<Expr, GraphError> {
    let shape: Shape = x.shape[..axis].iter().chain(&*inside.shape).chain(&x.shape[axis + 1..]).cloned().collect();
    check_rank(shape.len())?;
    let index = |own: usize| match own.cmp(&axis) {
        std::cmp::Ordering::Less => Expr::iota(&shape, own),
        std::cmp::Ordering::Equal => inside.rearrange(shape.clone(), |listed| axis + listed),
        std::cmp::Ordering::Greater => Expr::iota(&shape, own + inside.shape.len() - 1),
    };
    Ok(x.gather(&shape, &(0..x.shape.len()).map(index).collect::<Vec<Expr>>()))
}

/// The shape and the subscripts of `take_along_axis`. Along the other axes, `x` and `indices` broadcast.
pub(super) fn along_axis(x: &Expr, indices: Expr, axis: isize) -> Result<(Shape, Vec<Expr>), GraphError> {
    let axis = x.shape.axis(axis)?;
    if !indices.ty.is_integer() {
        return Err(GraphError::types(format!("indices must be integers, not {}", indices.ty)));
    }
    let common =
        (x.shape.len() == indices.shape.len()).then(|| x.shape.with(axis, &1.into()).broadcast(&indices.shape));
    let shape = common.flatten().ok_or_else(|| {
        let (own, other) = (&x.shape, &indices.shape);
        GraphError::shapes(format!(
            "the shapes {own} and {other} must have one rank, and broadcast but for axis {axis}"
        ))
    })?;
    let inside = positions(x, axis, &indices)?;
    let index = |own: usize| if own == axis { inside.clone() } else { Expr::iota(&x.shape.with(axis, &1.into()), own) };
    let subscripts = (0..shape.len()).map(|own| index(own).broadcast(&shape)).collect();
    Ok((shape, subscripts))
}

impl Tensor {
    /// NumPy's `self[subscripts]`, with all its rules for slices, arrays of indices and masks: see [`ix!`](crate::ix).
    ///
    /// An index that is out of range is an error: of the tensor if it is a number, else of the launch.
    pub fn index(&self, subscripts: impl IntoIterator<Item: Into<Subscript>>) -> Tensor {
        let read = |keys: Vec<Key>| {
            self.transform("index", |x| match &keys[..] {
                [Key::Mask(mask, count)] if mask.shape.len() == x.shape.len() && elements(mask).is_none() => {
                    Ok(ravel(&fit_mask(&x, 0, mask)?).compress(&ravel(&x), count.as_ref()))
                }
                _ => {
                    let selection = Selection::new(x, &keys)?;
                    Ok(selection.channels(&keys).unwrap_or_else(|| selection.read()))
                }
            })
        };
        Key::all(subscripts).map_or_else(|failed| failed, read)
    }

    /// The elements at `indices` along `axis`, whose place in the shape the axes of `indices` take.
    pub fn take(&self, indices: impl Into<Tensor>, axis: isize) -> Tensor {
        Tensor::combine("take", [self, &indices.into()], |[x, indices]| {
            let (axis, indices) = (x.shape.axis(axis)?, integers(indices)?);
            take(&x, axis, &positions(&x, axis, &indices)?)
        })
    }

    /// For each line along `axis`, its elements at the matching line of `indices`, as after [`argsort`](Self::argsort).
    pub fn take_along_axis(&self, indices: impl Into<Tensor>, axis: isize) -> Tensor {
        Tensor::combine("take_along_axis", [self, &indices.into()], |[x, indices]| {
            along_axis(&x, indices, axis).map(|(shape, subscripts)| x.gather(&shape, &subscripts))
        })
    }

    /// For each axis, the indices along it of the elements that are not zero; or one tensor that carries an error.
    pub(crate) fn nonzero(&self, counts: &crate::Counts) -> Vec<Tensor> {
        let mask = self.astype(lanevm_isa::DType::Bool);
        let count = counts.mask(&mask);
        match &mask.value {
            Ok(Value::Array(mask)) if !mask.shape.is_empty() => nonzero(mask, count.as_ref())
                .into_iter()
                .map(|indices| Tensor::combine("nonzero", [], |[]| Ok(indices)))
                .collect(),
            _ => vec![self.transform("nonzero", |_| Err(GraphError::shapes("needs at least one axis")))],
        }
    }
}
