//! A sequence whose length only a launch can tell, as a few arrays that grow along their first axes.
//! An optional that only a launch can tell to be empty is such a sequence too, of one item or none.

use super::shape::number;
use super::{Call, along, dtype_of, iota, shape_of};
use crate::error::{Result, ensure, fail};
use crate::read::Value;
use lanevm_graph::import::{self, product};
use lanevm_graph::{Dim, Tensor, dims, nn};
use lanevm_isa::DType;

/// What the items of a sequence have in common.
#[derive(Clone, PartialEq)]
pub(super) struct Form {
    dtype: DType,
    /// The length of each axis, or `None` if each item has its own.
    lengths: Vec<Option<Dim>>,
    pub is_optional: bool,
}

#[derive(Clone)]
pub(crate) struct Packed {
    pub(super) form: Form,
    /// If the items have one shape, their stack. Otherwise a vector of the elements of one item after another, and then
    /// a vector of the items' lengths for each axis in which they differ.
    pub arrays: Vec<Tensor>,
}

/// The `count` elements from `start` on along the first axis.
fn window(x: &Tensor, start: &Dim, count: &Dim) -> Tensor {
    nn::leading(&along(x, 0, start.clone()..), 0, count)
}

impl Form {
    fn of(item: &Tensor) -> Result<Form> {
        Ok(Form {
            dtype: dtype_of(item)?,
            lengths: shape_of(item)?.iter().cloned().map(Some).collect(),
            is_optional: false,
        })
    }

    /// The form of all items of the `sequences`, unless they have none.
    pub fn common<'v>(sequences: impl IntoIterator<Item = &'v Value>) -> Result<Option<Form>> {
        let mut forms = Vec::new();
        for sequence in sequences {
            match sequence {
                Value::Packed(packed) => forms.push(packed.form.clone()),
                _ => sequence.sequence()?.iter().try_for_each(|item| Form::of(item).map(|form| forms.push(form)))?,
            }
        }
        let Some(mut common) = forms.pop() else { return Ok(None) };
        for Form { dtype, lengths, .. } in forms {
            let is_alike = dtype == common.dtype && lengths.len() == common.lengths.len();
            ensure!(
                is_alike,
                Unknown,
                "the items of a sequence differ in rank or type, so its length and positions must be known"
            );
            common
                .lengths
                .iter_mut()
                .zip(lengths)
                .for_each(|(own, other)| _ = own.take_if(|own| Some(&*own) != other.as_ref()));
        }
        Ok(Some(common))
    }

    /// The same, where each item has its own value of any length that `is_own`.
    pub fn without(mut self, is_own: impl Fn(&Dim) -> bool) -> Form {
        self.lengths.iter_mut().for_each(|length| _ = length.take_if(|length| is_own(length)));
        self
    }

    /// That of each item, if they have one.
    fn shape(&self) -> Option<Vec<Dim>> {
        self.lengths.iter().cloned().collect()
    }

    fn own_axes(&self) -> impl Iterator<Item = usize> {
        (0..self.lengths.len()).filter(|&axis| self.lengths[axis].is_none())
    }

    /// `sequence`, whose items have this form.
    pub fn pack(&self, sequence: &Value) -> Result<Packed> {
        let arrays = match (sequence, self.shape()) {
            (Value::Packed(packed), _) if packed.form == *self => packed.arrays.clone(),
            (Value::Packed(packed), _) => {
                [packed.arrays[0].ravel()].into_iter().chain(self.own_axes().map(|axis| packed.lengths(axis))).collect()
            }
            (_, Some(shape)) => vec![match sequence.sequence()? {
                [] => Tensor::zeros(self.dtype, [0.into()].into_iter().chain(shape)),
                items => Tensor::stack(items, 0),
            }],
            (_, None) => {
                let items = sequence.sequence()?;
                let joined = |dtype: DType, parts: Vec<Tensor>| {
                    if parts.is_empty() { Tensor::zeros(dtype, [0]) } else { Tensor::concatenate(parts, 0) }
                };
                let length = |item: &Tensor, axis: usize| number(&item.shape().unwrap_or_default()[axis]).ravel();
                let lengths = self
                    .own_axes()
                    .map(|axis| joined(DType::I64, items.iter().map(|item| length(item, axis)).collect()));
                [joined(self.dtype, items.iter().map(Tensor::ravel).collect())].into_iter().chain(lengths).collect()
            }
        };
        arrays.iter().try_for_each(|array| shape_of(array).map(drop))?;
        Ok(Packed { form: self.clone(), arrays })
    }
}

impl Packed {
    /// The items along the first axis of `stack`.
    pub(super) fn of_stack(stack: Tensor) -> Result<Packed> {
        let lengths = shape_of(&stack)?[1..].iter().cloned().map(Some).collect();
        Ok(Packed { form: Form { dtype: dtype_of(&stack)?, lengths, is_optional: false }, arrays: vec![stack] })
    }

    pub(super) fn of(sequence: &Value) -> Result<Packed> {
        let Some(form) = Form::common([sequence])? else { fail!(Shape, "the sequence is empty") };
        form.pack(sequence)
    }

    /// The number of items.
    pub(super) fn count(&self) -> Dim {
        self.arrays[self.arrays.len() - 1].shape().unwrap_or_default()[0].clone()
    }

    /// The vector of the items' lengths along `axis`.
    fn lengths(&self, axis: usize) -> Tensor {
        match &self.form.lengths[axis] {
            Some(length) => Tensor::full(DType::I64, [self.count()], length),
            None => {
                import::fit(&self.arrays[1 + self.form.own_axes().filter(|&own| own < axis).count()], &[self.count()])
            }
        }
    }

    /// Where the item at `position`, which may be the count, starts along the first axis of each array.
    fn starts(&self, c: &Call, position: &Dim) -> Result<Vec<Dim>> {
        let mut starts = vec![position.clone(); self.arrays.len()];
        if self.arrays.len() > 1 {
            let sizes = (1..self.form.lengths.len()).fold(self.lengths(0), |sizes, axis| sizes * self.lengths(axis));
            let offsets = Tensor::concatenate([Tensor::zeros(DType::I64, [1]), sizes.cumsum(0)], 0);
            starts[0] = c.scope.facts.length(&offsets.index([number(position)]))?;
        }
        Ok(starts)
    }

    /// The item at `position`, an `i64` that is in range.
    pub(super) fn item(&self, c: &Call, position: &Tensor) -> Result<Tensor> {
        if let [stack] = &self.arrays[..] {
            return Ok(stack.index([position]));
        }
        let length = |(axis, shared): (usize, &Option<Dim>)| {
            shared.clone().map_or_else(|| c.scope.facts.length(&self.lengths(axis).index([position])), Ok)
        };
        let shape = self.form.lengths.iter().enumerate().map(length).collect::<Result<Vec<Dim>>>()?;
        let start = &self.starts(c, &c.scope.facts.length(position)?)?[0];
        Ok(window(&self.arrays[0], start, &product(&shape)).reshape(shape))
    }

    /// With `added` in place of the items from one position of `gap` to below the other, or else at the end.
    pub(super) fn spliced(&self, c: &Call, gap: Option<[Dim; 2]>, added: &[Tensor]) -> Result<Packed> {
        let (old, added) = (Value::Packed(self.clone()), Value::Sequence(added.into()));
        let form = Form::common([&old, &added])?.expect("a packed sequence has a form");
        let (old, added) = (form.pack(&old)?, form.pack(&added)?);
        let gap =
            gap.map(|[from, to]| -> Result<_> { Ok([old.starts(c, &from)?, old.starts(c, &to)?]) }).transpose()?;
        let splice = |(at, (old, added)): (usize, (&Tensor, &Tensor))| match &gap {
            Some([from, to]) => {
                Tensor::concatenate([nn::leading(old, 0, &from[at]), added.clone(), along(old, 0, to[at].clone()..)], 0)
            }
            None => Tensor::concatenate([old, added], 0),
        };
        Ok(Packed { arrays: old.arrays.iter().zip(&added.arrays).enumerate().map(splice).collect(), form })
    }

    /// The elements, provided that the items have one length along each axis but `free`, and their shape. That has their
    /// total length along `free`.
    fn aligned(&self, c: &Call, free: Option<usize>) -> Result<(Tensor, Vec<Dim>)> {
        let (mut elements, mut shape) = (self.arrays[0].clone(), Vec::new());
        for (axis, shared) in self.form.lengths.iter().enumerate() {
            let all = self.lengths(axis);
            shape.push(match shared {
                Some(length) => length.clone(),
                None if free == Some(axis) => c.scope.facts.length(&all.sum(0))?,
                None => {
                    let most = import::extreme(&all, lanevm_isa::RedOp::Max, &[0]).reshape([0; 0]).maximum(0);
                    let message = format!("{}: the tensors that it joins differ along axis {axis}", c.title());
                    let most = import::required(&most, &all.equal(&most).all(0), &message);
                    elements = import::keeping(&elements, &most);
                    c.scope.facts.length(&most)?
                }
            });
        }
        Ok((elements, shape))
    }

    /// The items along a new first axis.
    pub(super) fn stack(&self, c: &Call) -> Result<Tensor> {
        let (elements, shape) = self.aligned(c, None)?;
        Ok(if self.arrays.len() == 1 { elements } else { elements.reshape([self.count()].into_iter().chain(shape)) })
    }

    /// The items end to end along `axis`, which they have.
    pub(super) fn concatenate(&self, c: &Call, axis: usize) -> Result<Tensor> {
        if self.form.lengths[axis].is_some() {
            let stack = self.stack(c)?.moveaxis(0, axis as isize);
            let shape = shape_of(&stack)?;
            return Ok(
                stack.reshape([&shape[..axis], &[product(&shape[axis..=axis + 1])], &shape[axis + 2..]].concat())
            );
        }
        let (elements, shape) = self.aligned(c, Some(axis))?;
        let (outer, total, inner) = (product(&shape[..axis]), &shape[axis], product(&shape[axis + 1..]));
        if outer.size() == Some(1) {
            return Ok(elements.reshape(shape));
        }
        // For each position along the axis: its item, and where that starts and how long it is.
        let (lengths, ends) = (self.lengths(axis), self.lengths(axis).cumsum(0));
        let items = nn::leading(&Tensor::zeros(DType::I64, [total + 1]).scatter_add([&ends], 1).cumsum(0), 0, total);
        let length = lengths.take(&items, 0);
        let start = ends.take(&items, 0) - &length;
        let rows = &start * number(&outer) + iota(&outer).expand_dims(1) * length + (iota(total) - &start);
        Ok(elements.reshape(dims![&outer * total, inner]).take(rows, 0).reshape(&shape))
    }

    pub(super) fn rank(&self) -> usize {
        self.form.lengths.len()
    }
}
