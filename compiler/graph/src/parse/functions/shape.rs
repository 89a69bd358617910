//! Functions that reshape, join, split and repeat arrays.

use super::{along, rank, table};
use crate::expr::Expr;
use crate::parse::arguments::{Arrays, Call, Read, Rest};
use crate::parse::fault::Fault;
use crate::parse::object::Item;
use crate::{Axes, Dim, GraphError, Pad, Tensor};
use lanevm_isa::Op;
use std::collections::BTreeMap;
use std::rc::Rc;

/// The most elements along the axis of a `repeat` with a list of counts. Their indices are a table in the program.
const MAX_LISTED_REPEATS: usize = 1 << 20;

table! {
    ALL, call;
    "shape ndim size"(a: Item) => a.attribute(call.name, call.span.clone())?;
    "len"(object: Item) => match object.items() {
        Some(items) => Tensor::from(items.len()),
        None => {
            let length = object.tensor()?.shape().and_then(<[Dim]>::first).map(Tensor::length);
            length.ok_or_else(|| object.expected("an array with an axis"))?
        }
    };
    "reshape"(a|x: Tensor, shape: Rest; order: Rc<str> = "C".into()) =>
        reshape(call, &a, Read::read(shape.packed(), call.context)?, &order)?;
    "ravel flatten"(a: Tensor, order: Rc<str> = "C".into()) => reshape(call, &a, vec![(-1).into()], &order)?;
    "transpose permute_dims"(a|x: Tensor, axes: Rest) => match axes.0.items() {
        Some([]) => a.transpose(..),
        _ => a.transpose(Axes::read(axes.packed(), call.context)?),
    };
    "matrix_transpose"(x: Tensor) => x.swapaxes(-2, -1);
    "swapaxes"(a: Tensor, axis1: isize, axis2: isize) => a.swapaxes(axis1, axis2);
    "moveaxis"(a|x: Tensor, source: Axes, destination: Axes) => a.moveaxis(source, destination);
    "squeeze"(a|x: Tensor, axis: Axes = Axes::from(..)) => {
        let a = if axis.listed().is_none() { without_hidden_ones(a) } else { a };
        if rank(&a) == 0 && matches!(axis.listed(), Some([0 | -1])) { a.strong() } else { a.squeeze(axis) }
    };
    "expand_dims"(a|x: Tensor, axis: Axes = Axes::from(0)) => a.expand_dims(axis);
    "atleast_1d"(a: Tensor) => at_least(1, &a);
    "atleast_2d"(a: Tensor) => at_least(2, &a);
    "broadcast_to"(array|x: Tensor, shape: Vec<Dim>) => array.broadcast_to(shape);
    "flip"(m|x: Tensor, axis: Axes = Axes::from(..)) => m.flip(axis);
    "flipud"(m: Tensor) => m.flip(0);
    "fliplr"(m: Tensor) => m.flip(1);
    "rot90"(m: Tensor, k: isize = 1) => match k.rem_euclid(4) {
        0 => m.swapaxes(0, 1).swapaxes(0, 1),
        1 => m.flip(1).swapaxes(0, 1),
        2 => m.flip([0, 1]),
        _ => m.swapaxes(0, 1).flip(1),
    };
    "tril"(m|x: Tensor, k: Dim = 0.into()) => m.triangle("tril", Op::Ge, &k);
    "triu"(m|x: Tensor, k: Dim = 0.into()) => m.triangle("triu", Op::Le, &k);
    "diagonal"(a: Tensor, offset: isize = 0, axis1: isize = 0, axis2: isize = 1) => a.diagonal(offset, axis1, axis2);
    "diag"(v: Tensor, k: isize = 0) => match rank(&v) {
        1 => {
            // Each row takes one element, however the vector lies in memory.
            let by_row = v.pad([[k.min(0).unsigned_abs(), k.max(0).unsigned_abs()]], Pad::Constant(false.into()));
            by_row.triangle("diag", Op::Eq, &(Dim::from(0) - Dim::from(k))).transpose(..)
        }
        2 => v.diagonal(k, 0, 1),
        _ => call.fail("needs a vector or a matrix")?,
    };
    "concatenate concat"(arrays: Arrays, axis: Option<isize> = Some(0)) => concatenate(arrays.0, axis);
    "append"(arr: Tensor, values: Tensor, axis: Option<isize> = None) => concatenate(vec![arr, values], axis);
    "stack"(arrays: Arrays, axis: isize = 0) => Tensor::stack(arrays.0, axis);
    "vstack"(tup: Arrays) => Tensor::concatenate(tup.0.iter().map(|x| at_least(2, x)), 0);
    "hstack"(tup: Arrays) =>
        Tensor::concatenate(tup.0.iter().map(|x| at_least(1, x)), tup.0.first().is_some_and(|x| rank(x) > 1).into());
    "dstack"(tup: Arrays) =>
        Tensor::concatenate(tup.0.iter().map(|x| if rank(x) < 3 { at_least(2, x).expand_dims(2) } else { x.clone() }), 2);
    "column_stack"(tup: Arrays) =>
        Tensor::concatenate(tup.0.iter().map(|x| if rank(x) < 2 { at_least(2, x).transpose(..) } else { x.clone() }), 1);
    "split array_split"(ary|x: Tensor, indices_or_sections: Item, axis: isize = 0) => match indices_or_sections.items() {
        Some(_) => ary.cut(call.name, axis, &Vec::read(&indices_or_sections, call.context)?),
        None => ary.sections(call.name, axis, usize::read(&indices_or_sections, call.context)?, call.name != "array_split"),
    };
    "unstack"(x: Tensor; axis: isize = 0) => {
        let rows = Item::checked(x.moveaxis(axis, 0), call.span.clone())?;
        Arrays::read(&rows, call.context)?.0
    };
    "pad"(array: Tensor, pad_width: Item, mode: Rc<str> = "constant".into(); constant_values: Option<Item> = None) => {
        let modes = [
            ("constant", Pad::Constant(false.into())),
            ("edge", Pad::Edge),
            ("reflect", Pad::Reflect),
            ("symmetric", Pad::Symmetric),
            ("wrap", Pad::Wrap),
        ];
        let modes = match (call.choose(&mode, modes)?, constant_values) {
            (Pad::Constant(_), Some(values)) => pairs(call, &values)?.into_iter().map(|pair| pair.map(Pad::Constant)).collect(),
            (_, Some(_)) => call.fail("only the mode \"constant\" takes `constant_values`")?,
            (mode, None) => vec![[mode.clone(), mode]],
        };
        array.pad_each(&pairs(call, &pad_width)?, &modes)
    };
    "tile"(a|A|x: Tensor, reps: Vec<Dim>) => a.tile(reps);
    "repeat"(a|x: Tensor, repeats: Item, axis: Option<isize> = None) => {
        let (x, axis) = along(a, axis);
        match repeats.items() {
            None | Some([_]) => x.repeat(&Vec::<Dim>::read(&repeats, call.context)?[0], axis),
            Some(_) => repeat_each(call, &x, &Vec::read(&repeats, call.context)?, axis)?,
        }
    };
    "roll"(a|x: Tensor, shift: Vec<Dim>, axis: Option<Vec<isize>> = None) => {
        let (x, axes) = (if axis.is_some() { a.strong() } else { a.ravel() }, axis.unwrap_or(vec![0]));
        let count = if shift.len() == 1 { axes.len() } else { shift.len() };
        if axes.len() != 1 && axes.len() != count {
            call.fail("the shifts and the axes must be as many, or one")?;
        }
        let mut totals: BTreeMap<isize, Dim> = BTreeMap::new();
        for k in 0..count {
            let total = totals.entry(axes[k % axes.len()]).or_insert(0.into());
            *total = &*total + &shift[k % shift.len()];
        }
        let rolled = totals.iter().fold(x, |x, (&axis, total)| x.roll(total, axis));
        rolled.reshape(a.shape().unwrap_or_default())
    };
}

fn reshape(call: &Call<'_>, x: &Tensor, mut shape: Vec<Dim>, order: &str) -> Result<Tensor, Fault> {
    if call.choose(order, [("C", true), ("F", false)])? {
        return Ok(x.reshape(shape));
    }
    shape.reverse();
    Ok(x.transpose(..).reshape(shape).transpose(..))
}

fn at_least(least: usize, x: &Tensor) -> Tensor {
    (rank(x)..least).fold(x.strong(), |x, _| x.expand_dims(0))
}

fn concatenate(parts: Vec<Tensor>, axis: Option<isize>) -> Tensor {
    Tensor::concatenate(parts.iter().map(|x| if axis.is_some() { x.clone() } else { x.ravel() }), axis.unwrap_or(0))
}

/// A value for each end of each axis, from one value, one pair, or a pair for each axis.
fn pairs<T: Read + Clone>(call: &Call<'_>, item: &Item) -> Result<Vec<[T; 2]>, Fault> {
    let pair = |item: &Item| match &Vec::<T>::read(item, call.context)?[..] {
        [both] => Ok([both.clone(), both.clone()]),
        [before, after] => Ok([before.clone(), after.clone()]),
        _ => Err(item.expected("one value or a pair")),
    };
    item.items()
        .filter(|items| items.iter().any(|item| item.items().is_some()))
        .unwrap_or(std::slice::from_ref(item))
        .iter()
        .map(pair)
        .collect()
}

/// `x` with each element along `axis` repeated by its own count.
fn repeat_each(call: &Call<'_>, x: &Tensor, counts: &[usize], axis: isize) -> Result<Tensor, Fault> {
    let rows = x.moveaxis(axis, 0);
    Item::checked(rows.clone(), call.span.clone())?;
    let length = &rows.shape().unwrap_or_default()[0];
    let listed = Dim::from(counts.len());
    if length.equals(&listed) == Some(false) {
        return call.fail(&format!("{listed} counts do not suit an axis of length {length}"));
    } else if counts.iter().fold(0_usize, |total, &count| total.saturating_add(count)) > MAX_LISTED_REPEATS {
        return call.fail(&format!("a list of counts may add up to {MAX_LISTED_REPEATS}"));
    }
    let misfit = GraphError::shapes(format!("repeat: {listed} counts do not suit the length of the axis"));
    Ok(x.transform("repeat", |x| x.provided_equal(length, &listed, misfit)).take(
        Tensor::array(counts.iter().zip(0_usize..).flat_map(|(&count, at)| std::iter::repeat_n(at, count))),
        axis,
    ))
}

/// `a`, where a launch must find that no length from data is 1, since `squeeze` would then give another rank.
fn without_hidden_ones(a: Tensor) -> Tensor {
    let is_hidden = |dim: &&Dim| dim.equals(1).is_none();
    if !a.shape().unwrap_or_default().iter().any(|dim| is_hidden(&dim)) {
        return a;
    }
    let message = "squeeze: a length from data is 1, which would change the result's rank; name the axes, as in squeeze(x, axis=1)";
    a.transform("squeeze", |x| {
        let is_other = |dim| Expr::length(dim).binary(Op::Ne, 1.0);
        Ok(x.shape.iter().filter(is_hidden).fold(x.clone(), |checked, dim| checked.check(&is_other(dim), message)))
    })
}
