//! Element-wise operations that are called once, with no kernel to keep.

use super::{SHORT_AXIS, lower};
use crate::cache::Key;
use crate::data::{Arg, element_count};
use crate::error::{Error, Result, fail};
use crate::program::Program;
use crate::repeat::{Flat, OneOff};
use crate::vm::Vm;
use lanevm_graph::{Dim, Tensor};
use lanevm_isa::{DType, MAX_RANK};
use smallvec::SmallVec;

type Sizes = SmallVec<[usize; MAX_RANK]>;

/// How the operands lie over the result, once axes of length 1 are dropped and neighbours that broadcast alike are
/// joined. Every pair of shapes has one of a few layouts.
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Layout {
    rank: u8,
    /// For each operand, a bit for each axis that it has in full.
    present: [u8; 2],
    /// The length of the last axis if it is compiled in, else 0.
    short: u8,
}

/// All that a one-off operation's program depends on. Its fields lie as they are packed, so that is free.
#[derive(Clone, Copy)]
#[repr(C)]
struct OneOffKey {
    operation: Operation,
    types: [DType; 2],
    /// A bit for each operand that is a weak number.
    weak: u8,
    layout: Layout,
}

impl OneOffKey {
    /// Without a `layout`, the arrays among `operands` have rank 1 and one length.
    #[inline(always)]
    fn new(operation: Operation, operands: &[Arg], layout: Option<Layout>) -> OneOffKey {
        let (first, last, is_binary) = (&operands[0], &operands[operands.len() - 1], operands.len() == 2);
        let weak = u8::from(first.is_weak()) | u8::from(is_binary && last.is_weak()) << 1;
        let flat = Layout { rank: 1, present: [!weak & 1, u8::from(is_binary && weak & 2 == 0)], short: 0 };
        OneOffKey { operation, types: [first.dtype, last.dtype], weak, layout: layout.unwrap_or(flat) }
    }

    #[inline]
    fn packed(self) -> u64 {
        let OneOffKey { operation, types: [a, b], weak, layout: Layout { rank, present: [p, q], short } } = self;
        u64::from_ne_bytes([operation as u8, a as u8, b as u8, weak, rank, p, q, short])
    }

    #[cold]
    fn program(self) -> Result<Program> {
        let Layout { rank, present, short } = self.layout;
        let [a, b] = [(0, "a"), (1, "b")].map(|(operand, name)| {
            let dim = |axis: u8| match (present[operand] >> axis) & 1 {
                0 => Dim::from(1),
                _ if short != 0 && axis + 1 == rank => usize::from(short).into(),
                _ => format!("n{axis}").into(),
            };
            match (self.weak >> operand) & 1 {
                0 => Tensor::input(name, self.types[operand], (0..rank).map(dim)),
                _ => lanevm_graph::weak_input(name, self.types[operand]),
            }
        });
        lower(self.operation.name(), [self.operation.apply(&a, &b)], super::Lowering::default())
    }
}

/// Whether all but the weak numbers are plain slices of one length.
#[inline(always)]
fn are_flat(operands: &[Arg], out: &Arg) -> bool {
    let suits = |operand: &Arg| operand.is_weak() || operand.is_flat() && operand.len == out.len;
    out.is_flat() && operands.iter().all(suits) && !operands.iter().all(Arg::is_weak)
}

/// Gives rank 1 to `out` and the arrays among `operands`, if there are some and all have one shape.
#[inline(never)]
fn flatten<'a>(operands: &mut [Arg<'a>], out: &mut Arg<'a>) -> bool {
    let arrays = || operands.iter().filter(|operand| !operand.is_weak());
    let Some((shape, len)) = arrays().next().map(|first| (first.shape(), first.len)) else { return false };
    let alike = |arg: &Arg| arg.len == len && arg.shape().iter().eq(shape);
    if element_count(shape) != Some(len) || !arrays().all(alike) || !(out.is_flat() && out.len == len || alike(out)) {
        return false;
    }
    operands.iter_mut().filter(|operand| !operand.is_weak()).chain([out]).for_each(Arg::flatten);
    true
}

/// Finds the layout of `operands`, and gives them and `out` its shapes.
#[inline(never)]
fn arrange(name: &str, operands: &mut [Arg], out: &mut Arg) -> Result<Layout> {
    if let Some(wrong) = operands.iter().chain([&*out]).find(|arg| element_count(arg.shape()) != Some(arg.len)) {
        fail!(Shape, "{name}: {} elements do not fill the shape {:?}", wrong.len, wrong.shape());
    }
    let rank = operands.iter().map(|operand| operand.shape().len()).max().unwrap_or(0);
    let (mut shape, mut joined, mut holders) = (Sizes::new(), Sizes::new(), SmallVec::<[u8; MAX_RANK]>::new());
    for axis in 0..rank {
        let own = |operand: &Arg| (operand.shape().len() + axis).checked_sub(rank).map_or(1, |at| operand.shape()[at]);
        let size = operands.iter().map(own).find(|&size| size != 1).unwrap_or(1);
        if operands.iter().any(|operand| ![1, size].contains(&own(operand))) {
            let (a, b) = (operands[0].shape(), operands[1].shape());
            fail!(Shape, "{name}: the shapes {a:?} and {b:?} do not broadcast together");
        }
        shape.push(size);
        let held = bits(operands.iter().map(|operand| own(operand) == size));
        match joined.last_mut() {
            _ if size == 1 => {}
            Some(last) if holders.last() == Some(&held) => *last = last.saturating_mul(size),
            _ => {
                joined.push(size);
                holders.push(held);
            }
        }
    }
    if element_count(&shape) != Some(out.len) || !(out.is_flat() || out.shape() == &shape[..]) {
        fail!(Shape, "{name}: the result has the shape {shape:?}, but the output has {:?}", out.shape());
    } else if joined.len() > MAX_RANK {
        fail!(Shape, "{name}: the shape {shape:?} broadcasts along more than {MAX_RANK} axes");
    }
    let arrays = bits(operands.iter().map(|operand| !operand.is_weak()));
    if joined.is_empty() && arrays != 0 {
        joined.push(1);
        holders.push(arrays);
    }

    let mut layout = Layout { rank: joined.len() as u8, ..Layout::default() };
    if let [_, .., last] = joined[..] {
        layout.short = if SHORT_AXIS.contains(&last) { last as u8 } else { 0 };
    }
    for (position, operand) in operands.iter_mut().enumerate().filter(|(_, operand)| !operand.is_weak()) {
        let present = || holders.iter().map(|held| (held >> position) & 1 == 1);
        layout.present[position] = bits(present());
        operand.reshape(joined.iter().zip(present()).map(|(&size, full)| if full { size } else { 1 }).collect());
    }
    out.reshape(joined);
    Ok(layout)
}

#[inline]
fn bits(flags: impl Iterator<Item = bool>) -> u8 {
    flags.enumerate().fold(0, |bits, (position, flag)| bits | (u8::from(flag) << position))
}

impl Vm {
    /// `args` has the operands, then the output. In the caller's own code, most of this folds to a constant.
    #[inline(always)]
    fn one_off<const N: usize>(&self, operation: Operation, args: [Arg; N]) -> Result<()> {
        if let Some(flat) = Flat::of(&args) {
            let key = OneOffKey::new(operation, &args[..N - 1], None);
            // SAFETY: all three are of `args`, which this call holds.
            if unsafe { self.repeat_one_off(key.packed(), flat, std::array::from_fn::<_, N, _>(|at| args[at].word())) }
            {
                // Slices and numbers own nothing.
                std::mem::forget(args);
                return Ok(());
            }
        }
        self.launch_one_off(operation, args)
    }

    /// As [`OneOff::repeat`], for the operation of this `key`.
    #[inline(always)]
    unsafe fn repeat_one_off<const N: usize>(&self, key: u64, flat: Flat, words: [u64; N]) -> bool {
        if !OneOff::may_repeat(&self.1) {
            return false;
        }
        let mut lease = self.0.workspaces.take();
        let Some((workspace, known)) = lease.shortcut(key, self.0.cache.generation()) else { return false };
        // SAFETY: the caller's promise.
        let has_run = unsafe { known.repeat(workspace, flat, words) };
        if has_run {
            lease.count_hit();
        }
        has_run
    }

    #[inline(never)]
    fn launch_one_off<const N: usize>(&self, operation: Operation, mut args: [Arg; N]) -> Result<()> {
        args.iter_mut().for_each(|arg| arg.name = None);
        let [operands @ .., out] = &mut args[..] else { unreachable!("every operation has an output") };
        let is_flat = are_flat(operands, out) || flatten(operands, out);
        let layout = (!is_flat).then(|| arrange(operation.name(), operands, out)).transpose()?;
        let (key, args) = (OneOffKey::new(operation, operands, layout), &args);
        let (mut lease, generation) = (self.0.workspaces.take(), self.0.cache.generation());
        let (workspace, known) = lease.with_shortcut(key.packed(), generation, || self.find_one_off(key))?;
        let ran = known.compiled.launch(self.machinery(), workspace, args, &self.1, &mut Vec::new(), None).map(drop);
        ran.map_err(|error| Error::new(error.kind(), format!("{}: {error}", key.operation.name())))?;
        if let Some(flat) = Flat::of(args).filter(|_| is_flat) {
            known.remember(workspace, flat);
        }
        Ok(())
    }

    #[cold]
    fn find_one_off(&self, key: OneOffKey) -> Result<OneOff> {
        self.cached(&Key::OneOff(key.packed()), || key.program()).map(OneOff::new)
    }
}

macro_rules! operations {
    (
        binary { $($binary:ident($a:ident, $b:ident) => $of_two:expr;)* }
        unary { $($unary:ident($x:ident) => $of_one:expr;)* }
    ) => {
        #[derive(Clone, Copy)]
        #[allow(non_camel_case_types, reason = "each is named as its method is")]
        enum Operation {
            $($binary,)*
            $($unary,)*
        }

        impl Operation {
            fn name(self) -> &'static str {
                [$(stringify!($binary),)* $(stringify!($unary),)*][self as usize]
            }

            fn apply(self, first: &Tensor, second: &Tensor) -> Tensor {
                match (self, first, second) {
                    $((Operation::$binary, $a, $b) => $of_two,)*
                    $((Operation::$unary, $x, _) => $of_one,)*
                }
            }
        }

        /// One-off operations. Each computes what the same operation on a [`Tensor`] does, with its broadcasting and
        /// its result type, which `out` must have. A Rust scalar is weak. Once an operation has run on some types,
        /// it allocates nothing for new lengths, and takes at most one lock.
        ///
        /// ```
        /// use lanevm::{Arg, Vm};
        ///
        /// let (vm, mut out) = (Vm::new(), [0.0_f32; 4]);
        /// vm.add(Arg::shaped(&[1.0_f32, 2.0, 3.0, 4.0], [2, 2]), &[10.0_f32, 20.0], &mut out)?;
        /// assert_eq!(out, [11.0, 22.0, 13.0, 24.0]);
        /// # Ok::<(), lanevm::Error>(())
        /// ```
        impl Vm {
            $(
                #[doc = concat!("Writes `", stringify!($of_two), "` to `out`.")]
                #[inline]
                pub fn $binary<'a>(
                    &self,
                    $a: impl Into<Arg<'a>>,
                    $b: impl Into<Arg<'a>>,
                    out: impl Into<Arg<'a>>,
                ) -> Result<()> {
                    self.one_off(Operation::$binary, [$a.into(), $b.into(), out.into()])
                }
            )*
            $(
                #[doc = concat!("Writes `", stringify!($of_one), "` to `out`.")]
                #[inline]
                pub fn $unary<'a>(&self, $x: impl Into<Arg<'a>>, out: impl Into<Arg<'a>>) -> Result<()> {
                    self.one_off(Operation::$unary, [$x.into(), out.into()])
                }
            )*
        }
    };
}

operations! {
    binary {
        add(a, b) => a + b;
        sub(a, b) => a - b;
        mul(a, b) => a * b;
        div(a, b) => a / b;
        minimum(a, b) => a.minimum(b);
        maximum(a, b) => a.maximum(b);
        pow(a, b) => a.pow(b);
    }
    unary {
        neg(a) => -a;
        abs(a) => a.abs();
        sqrt(a) => a.sqrt();
        rsqrt(a) => a.rsqrt();
        exp(a) => a.exp();
        log(a) => a.log();
        sin(a) => a.sin();
        cos(a) => a.cos();
        tanh(a) => a.tanh();
        erf(a) => a.erf();
        relu(a) => a.relu();
        sigmoid(a) => a.sigmoid();
        gelu(a) => a.gelu();
        silu(a) => a.silu();
    }
}
