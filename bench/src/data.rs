//! A workload's arrays, laid out alike in every process that is timed on them.

use anyhow::{Context, Result, bail, ensure};
use bytemuck::Pod;
use lanevm::{Arg, DType};
use memmap2::MmapMut;
use serde::{Deserialize, Serialize};

const PAGE: usize = 4096;

/// Huge pages fix which cache sets an array falls in, which would otherwise change from one process to the next.
const HUGE_PAGE: usize = 2 << 20;

/// What an output holds before anything has run: NaN as a float, so that an unwritten element fails its check.
const POISON: u8 = 0xff;

/// A value this large stands for "none yet", as at the border of a table of least costs. It is no part of the mean size.
const SENTINEL: f64 = 1e20;

/// An element type, spelt as NumPy spells it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Uint8,
    Uint16,
    Uint32,
    Uint64,
    Int8,
    Int16,
    Int32,
    Int64,
    Float32,
    Float64,
}

/// Each [`Kind`] in its order, as LaneVM and C know it.
const KINDS: [(Kind, DType, &str); 10] = [
    (Kind::Uint8, DType::U8, "uint8_t"),
    (Kind::Uint16, DType::U16, "uint16_t"),
    (Kind::Uint32, DType::U32, "uint32_t"),
    (Kind::Uint64, DType::U64, "uint64_t"),
    (Kind::Int8, DType::I8, "int8_t"),
    (Kind::Int16, DType::I16, "int16_t"),
    (Kind::Int32, DType::I32, "int32_t"),
    (Kind::Int64, DType::I64, "int64_t"),
    (Kind::Float32, DType::F32, "float"),
    (Kind::Float64, DType::F64, "double"),
];

impl Kind {
    pub fn of(dtype: DType) -> Result<Kind> {
        Ok(KINDS.iter().find(|row| row.1 == dtype).with_context(|| format!("the harness has no arrays of {dtype}"))?.0)
    }

    pub fn in_c(self) -> &'static str {
        KINDS[self as usize].2
    }

    fn is_float(self) -> bool {
        KINDS[self as usize].1.is_float()
    }
}

/// Evaluates `$body` with `$T` as the Rust type of a [`Kind`].
macro_rules! with_type {
    ($kind:expr, $T:ident => $body:expr) => {
        with_type!($kind, $T => $body; Uint8 u8, Uint16 u16, Uint32 u32, Uint64 u64,
            Int8 i8, Int16 i16, Int32 i32, Int64 i64, Float32 f32, Float64 f64)
    };
    ($kind:expr, $T:ident => $body:expr; $($name:ident $rust:ty),*) => {
        match $kind {
            $(Kind::$name => {
                type $T = $rust;
                $body
            })*
        }
    };
}

/// What an array holds at the start.
#[derive(Clone, Copy, Debug, Default)]
pub enum Fill {
    /// Nothing: it is an output.
    #[default]
    Unwritten,
    /// Seeded random values from the first bound up to the second.
    Uniform(f64, f64),
    /// A function of each element's position.
    Indexed(fn(usize) -> f64),
    /// What a function makes of a seeded generator and the shape.
    Made(fn(&mut fastrand::Rng, &[usize]) -> Vec<f64>),
}

/// One array of a workload. An input of rank 0 is passed as a scalar.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Slot {
    pub name: String,
    pub dtype: Kind,
    pub shape: Vec<usize>,
    /// Bytes from the start of the arena.
    pub offset: usize,
    #[serde(skip)]
    pub fill: Fill,
}

impl Slot {
    pub fn new(name: &str, dtype: Kind, shape: &[usize], fill: Fill) -> Slot {
        Slot { name: name.into(), dtype, shape: shape.into(), offset: 0, fill }
    }

    pub fn elements(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn bytes(&self) -> usize {
        self.elements() * with_type!(self.dtype, T => size_of::<T>())
    }

    fn input<'a>(&self, bytes: &'a [u8]) -> Arg<'a> {
        with_type!(self.dtype, T => match bytemuck::cast_slice::<u8, T>(bytes) {
            &[scalar] if self.shape.is_empty() => Arg::from(scalar),
            elements => Arg::shaped(elements, &self.shape),
        })
    }

    fn output<'a>(&self, bytes: &'a mut [u8]) -> Arg<'a> {
        with_type!(self.dtype, T => Arg::shaped(bytemuck::cast_slice_mut::<u8, T>(bytes), &self.shape))
    }

    fn write(&self, bytes: &mut [u8], seed: u64) {
        let mut random = fastrand::Rng::with_seed(seed);
        with_type!(self.dtype, T => {
            let elements = bytemuck::cast_slice_mut::<u8, T>(bytes).iter_mut();
            match self.fill {
                Fill::Unwritten => bytes.fill(POISON),
                Fill::Uniform(low, high) => elements.for_each(|x| *x = (low + (high - low) * random.f64()) as T),
                Fill::Indexed(value) => elements.enumerate().for_each(|(index, x)| *x = value(index) as T),
                Fill::Made(make) => elements.zip(make(&mut random, &self.shape)).for_each(|(x, value)| *x = value as T),
            }
        });
    }
}

/// The arrays of a workload: its inputs, then the one that it writes. Each starts on a page of its own.
pub struct Data {
    slots: Vec<Slot>,
    map: MmapMut,
}

impl Data {
    /// Zeroed arrays.
    pub fn allocate(mut slots: Vec<Slot>) -> Result<Data> {
        ensure!(!slots.is_empty(), "a workload needs an output");
        let mut end = 0;
        for slot in &mut slots {
            slot.offset = end;
            end = (end + slot.bytes()).next_multiple_of(PAGE) + PAGE;
        }
        let map = MmapMut::map_anon(end + 2 * HUGE_PAGE)?;
        // A system without huge pages refuses them to every contender alike.
        #[cfg(target_os = "linux")]
        let _ = map.advise(memmap2::Advice::HugePage);
        Ok(Data { slots, map })
    }

    /// Arrays filled as their slots say, the same each time.
    pub fn generate(slots: &[Slot]) -> Result<Data> {
        let mut data = Data::allocate(slots.to_vec())?;
        for (seed, (slot, bytes)) in (1..).zip(slots.iter().zip(data.arrays())) {
            slot.write(bytes, seed);
        }
        Ok(data)
    }

    pub fn slots(&self) -> &[Slot] {
        &self.slots
    }

    /// The bytes of each array.
    pub fn arrays(&mut self) -> Vec<&mut [u8]> {
        split(&self.slots, &mut self.map)
    }

    pub fn output(&mut self) -> &mut [u8] {
        self.views().out
    }

    /// Gives the output its first content again.
    pub fn reset_output(&mut self) {
        let (slot, seed) = (self.slots[self.slots.len() - 1].clone(), self.slots.len() as u64);
        slot.write(self.output(), seed);
    }

    /// The arrays as arguments under their slots' names. Those from the slot `written` on may be written.
    pub fn named_args(&mut self, written: usize) -> Vec<Arg<'_>> {
        let arrays = self.slots.iter().zip(split(&self.slots, &mut self.map)).enumerate();
        let args =
            arrays.map(|(at, (slot, bytes))| (slot, if at < written { slot.input(bytes) } else { slot.output(bytes) }));
        args.map(|(slot, arg)| Arg::named(&slot.name, arg)).collect()
    }

    pub fn views(&mut self) -> Views<'_> {
        let mut arrays = split(&self.slots, &mut self.map);
        let out = arrays.pop().expect("`allocate` has checked that there is an output");
        Views { slots: &self.slots, inputs: arrays.into_iter().map(|bytes| &*bytes).collect(), out }
    }
}

fn split<'a>(slots: &[Slot], map: &'a mut [u8]) -> Vec<&'a mut [u8]> {
    let start = map.as_ptr().align_offset(HUGE_PAGE);
    let (mut rest, mut position) = (&mut map[start..], 0);
    let take = |slot: &Slot| {
        let (array, after) = std::mem::take(&mut rest)[slot.offset - position..].split_at_mut(slot.bytes());
        (rest, position) = (after, slot.offset + slot.bytes());
        array
    };
    slots.iter().map(take).collect()
}

/// Borrows of all the arrays at once.
pub struct Views<'a> {
    slots: &'a [Slot],
    inputs: Vec<&'a [u8]>,
    out: &'a mut [u8],
}

impl<'a> Views<'a> {
    pub fn input<T: Pod>(&self, slot: usize) -> &'a [T] {
        bytemuck::cast_slice(self.inputs[slot])
    }

    pub fn shape(&self, slot: usize) -> &'a [usize] {
        &self.slots[slot].shape
    }

    pub fn into_output<T: Pod>(self) -> &'a mut [T] {
        bytemuck::cast_slice_mut(self.out)
    }

    /// The arrays as arguments of a launch, in the order of their slots.
    pub fn into_args(self) -> Vec<Arg<'a>> {
        let inputs = self.slots.iter().zip(self.inputs).map(|(slot, bytes)| slot.input(bytes));
        inputs.chain([self.slots[self.slots.len() - 1].output(self.out)]).collect()
    }
}

/// How far a result may lie from the reference.
#[derive(Clone, Copy, Debug)]
pub struct Tolerance {
    /// For floats, relative to the element's size plus the mean size of all. Integers must be equal.
    pub relative: f64,
    /// The share of elements that may differ by more.
    pub outliers: f64,
}

/// Checks `actual` against `expected`, and names the first element that is wrong.
#[allow(clippy::unnecessary_cast, reason = "`T` is each type in turn")]
pub fn compare(dtype: Kind, actual: &[u8], expected: &[u8], tolerance: Tolerance) -> Result<()> {
    ensure!(actual.len() == expected.len(), "the result has {} bytes, not {}", actual.len(), expected.len());
    if actual == expected {
        return Ok(());
    }
    with_type!(dtype, T => {
        let elements = |bytes| <[u8]>::chunks_exact(bytes, size_of::<T>()).map(bytemuck::pod_read_unaligned::<T>);
        let count = expected.len() / size_of::<T>();
        let sizes = elements(expected).map(|y| (y as f64).abs());
        let typical = sizes.filter(|&size| size < SENTINEL).sum::<f64>() / count as f64;
        let close = |x: f64, y: f64| dtype.is_float() && (x - y).abs() <= tolerance.relative * (y.abs() + typical);
        let is_wrong = |&(_, (x, y)): &(usize, (T, T))| x != y && !close(x as f64, y as f64);
        let mut wrong = elements(actual).zip(elements(expected)).enumerate().filter(is_wrong);
        let Some((index, (x, y))) = wrong.next() else { return Ok(()) };
        let total = 1 + wrong.count();
        if total as f64 > tolerance.outliers * count as f64 {
            bail!("wrong result: element {index} is {x}, not {y}; {total} of {count} elements differ");
        }
    });
    Ok(())
}

/// As [`compare`], for the bytes of as many of the last `slots` as `expected` holds.
pub fn compare_last(slots: &[Slot], actual: &[u8], expected: &[u8], tolerance: Tolerance) -> Result<()> {
    ensure!(actual.len() == expected.len(), "the result has {} bytes, not {}", actual.len(), expected.len());
    let mut end = expected.len();
    for slot in slots.iter().rev() {
        let part = end.saturating_sub(slot.bytes())..end;
        end = part.start;
        compare(slot.dtype, &actual[part.clone()], &expected[part], tolerance)
            .with_context(|| format!("`{}`", slot.name))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn judge(actual: [f32; 4], outliers: f64) -> Result<()> {
        let expected = [1.0_f32, -2.0, 0.0, 5.0];
        let tolerance = Tolerance { relative: 1e-4, outliers };
        compare(Kind::Float32, bytemuck::cast_slice(&actual), bytemuck::cast_slice(&expected), tolerance)
    }

    #[test]
    fn rounding_passes_and_errors_do_not() {
        judge([1.00001, -2.0, 1e-5, 5.0], 0.0).unwrap();
        let message = judge([1.0, -2.5, 0.0, 5.0], 0.0).unwrap_err().to_string();
        assert_eq!(message, "wrong result: element 1 is -2.5, not -2; 1 of 4 elements differ");
        assert!(judge([1.0, -2.0, f32::NAN, 5.0], 0.0).is_err());
        judge([1.0, -2.5, 0.0, 5.0], 0.25).unwrap();
        assert!(judge([0.0, -2.5, 0.0, 5.0], 0.25).is_err());
    }

    #[test]
    fn integers_must_be_equal() {
        let tolerance = Tolerance { relative: 0.1, outliers: 0.0 };
        assert!(compare(Kind::Uint8, &[200, 201], &[200, 200], tolerance).is_err());
        assert!(compare(Kind::Uint64, &u64::MAX.to_le_bytes(), &(u64::MAX - 1).to_le_bytes(), tolerance).is_err());
    }

    #[test]
    fn each_of_several_results_is_judged_in_its_own_type_whatever_sentinels_it_holds() {
        let slot = |name, dtype| Slot::new(name, dtype, &[2], Fill::Unwritten);
        let slots = [slot("x", Kind::Int64), slot("cost", Kind::Float64), slot("count", Kind::Uint8)];
        let bytes = |cost: f64, count: u8| [bytemuck::cast_slice(&[1e30, cost]), &[0, count][..]].concat();
        let judge = |cost, count| {
            compare_last(&slots, &bytes(cost, count), &bytes(2.0, 7), Tolerance { relative: 1e-4, outliers: 0.0 })
        };
        judge(2.00001, 7).unwrap();
        assert_eq!(judge(2.1, 7).unwrap_err().to_string(), "`cost`");
        assert_eq!(judge(2.0, 8).unwrap_err().to_string(), "`count`");
    }

    #[test]
    fn arrays_are_aligned_and_repeatable() {
        let slot = |fill| Slot::new("x", Kind::Float32, &[3, 5], fill);
        let slots = [slot(Fill::Uniform(1.0, 2.0)), slot(Fill::Uniform(1.0, 2.0)), slot(Fill::Unwritten)];
        let (mut first, mut second) = (Data::generate(&slots).unwrap(), Data::generate(&slots).unwrap());
        assert_eq!(first.arrays(), second.arrays());
        assert!(first.arrays().iter().all(|array| array.len() == 60 && array.as_ptr().addr() % PAGE == 0));
        let views = first.views();
        assert_ne!(views.input::<f32>(0), views.input::<f32>(1));
        assert!(views.into_output::<f32>().iter().all(|x| x.is_nan()));
    }
}
