//! Python's values as arguments. Plain arrays and numbers are taken here, and `lanevm._arrays` makes the rest plain.

use crate::errors::raise;
use lanevm::{Arg, Array, Complex64, DType, Element, Role, bf16, f16};
use numpy::npyffi::{NPY_ARRAY_ALIGNED, NPY_ARRAY_C_CONTIGUOUS, NPY_ARRAY_WRITEABLE};
use numpy::{PyArrayDescr, PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyComplex, PyFloat, PyInt, PySlice};
use smallvec::SmallVec;
use std::ops::Range;

/// A call with more arguments than this allocates.
const INLINE: usize = 6;

pub type List<T> = SmallVec<[T; INLINE]>;

/// What a value is given for.
#[derive(Clone, Copy)]
pub struct Wanted<'a> {
    pub name: &'a str,
    pub role: Role,
    /// What numbers and lists become. Without it, numbers stay weak.
    pub dtype: Option<DType>,
}

impl Wanted<'_> {
    pub fn is_written(&self) -> bool {
        matches!(self.role, Role::InOut | Role::Out)
    }
}

/// An aligned array in this machine's byte order, whose strides are whole elements.
struct Plain<'py> {
    array: Bound<'py, PyUntypedArray>,
    dtype: DType,
    /// The element with the lowest address.
    data: *mut u8,
    /// The elements from there to the highest, gaps included.
    len: usize,
    /// Unless the array is row-major: the elements from `data` to its first one.
    start: Option<usize>,
}

enum Value<'py> {
    Bool(bool),
    Signed(i64),
    Unsigned(u64),
    Float(f64, DType),
    Complex(Complex64),
    Array(Plain<'py>),
}

pub struct Operand<'a, 'py> {
    pub wanted: Wanted<'a>,
    value: Value<'py>,
    /// The array that a written one is a copy of.
    origin: Option<Bound<'py, PyAny>>,
}

#[inline]
pub fn dtype_of(descr: &Bound<PyArrayDescr>) -> Option<DType> {
    use DType::*;
    let width = descr.itemsize().trailing_zeros() as usize;
    match descr.kind() {
        _ if descr.is_native_byteorder() == Some(false) || !descr.itemsize().is_power_of_two() => None,
        b'f' => [F16, F32, F64].get(width.wrapping_sub(1)).copied(),
        b'i' => [I8, I16, I32, I64].get(width).copied(),
        b'u' => [U8, U16, U32, U64].get(width).copied(),
        b'c' => [C64, C128].get(width.wrapping_sub(3)).copied(),
        b'b' => Some(Bool),
        _ => (width == 1 && descr.typeobj().name().is_ok_and(|name| name == "bfloat16")).then_some(BF16),
    }
}

/// As `CVT` rounds. The conversions of `half` round twice, and use F16C on CPUs that cannot run it.
#[cold]
fn rounded<T: Element>(value: f64) -> T {
    let array = Array::from(vec![value]).cast(T::DTYPE);
    array.and_then(|array| Ok(array.as_slice::<T>()?[0])).expect("one element of the type has been made")
}

impl<'py> Plain<'py> {
    #[inline]
    fn of(value: &Bound<'py, PyAny>, written: bool) -> Option<Plain<'py>> {
        let array = value.cast_exact::<PyUntypedArray>().ok()?;
        // SAFETY: it is a live array.
        let fields = unsafe { &(*array.as_array_ptr()).fields };
        let needed = NPY_ARRAY_ALIGNED | if written { NPY_ARRAY_WRITEABLE } else { 0 };
        let (dtype, len) = (dtype_of(&array.dtype()).filter(|_| fields.flags & needed == needed)?, array.len());
        let data: *mut u8 = if len == 0 { std::ptr::dangling_mut::<u64>().cast() } else { fields.data.cast() };
        // NumPy's flag speaks of the dtype's own alignment, which for a user's dtype may be 1.
        if data.addr() & (dtype.real().size() - 1) != 0 {
            return None;
        }
        let plain = Plain { array: array.clone(), dtype, data, len, start: None };
        if fields.flags & NPY_ARRAY_C_CONTIGUOUS != 0 || len == 0 { Some(plain) } else { plain.with_gaps() }
    }

    /// The same with the memory that its strides reach, if they are whole elements.
    #[inline(never)]
    fn with_gaps(self) -> Option<Plain<'py>> {
        let (size, mut before, mut after) = (self.dtype.size(), 0_usize, 0_usize);
        for (&length, &stride) in self.array.shape().iter().zip(self.array.strides()).filter(|axis| *axis.0 > 1) {
            let step = Some(stride.unsigned_abs()).filter(|bytes| bytes % size == 0)? / size;
            let side = if stride < 0 { &mut before } else { &mut after };
            *side = side.checked_add(step.checked_mul(length - 1)?)?;
        }
        let len = before.checked_add(after).filter(|&last| last < isize::MAX as usize / size)? + 1;
        Some(Plain { data: self.data.wrapping_sub(before * size), len, start: Some(before), ..self })
    }

    #[inline]
    fn addresses(&self) -> Range<usize> {
        self.data.addr()..self.data.addr().saturating_add(self.len * self.dtype.size())
    }

    /// Whether the stretches of memory that hold the two meet. Arrays with gaps may still have no element in common.
    #[inline]
    fn meets(&self, other: &Plain) -> bool {
        let (own, other) = (self.addresses(), other.addresses());
        own.start.max(other.start) < own.end.min(other.end)
    }

    /// `whole` has the elements from `data`.
    #[inline(never)]
    fn strided<'a>(&self, whole: Arg<'a>, start: usize) -> Arg<'a> {
        let strides: List<isize> =
            self.array.strides().iter().map(|bytes| bytes / self.dtype.size() as isize).collect();
        Arg::strided(whole, start, self.array.shape(), strides).expect("the array was measured by these strides")
    }
}

impl<'py> Value<'py> {
    #[inline]
    fn of(value: &Bound<'py, PyAny>, wanted: Wanted) -> PyResult<Option<Value<'py>>> {
        if wanted.role != Role::Param {
            let array = Plain::of(value, wanted.is_written());
            if array.is_some() || wanted.dtype.is_some() || wanted.is_written() {
                return Ok(array.map(Value::Array));
            }
        }
        let float = wanted.dtype.filter(|dtype| dtype.is_float());
        Ok(Some(if let Ok(number) = value.cast_exact::<PyFloat>() {
            Value::Float(number.value(), float.unwrap_or(DType::F64))
        } else if let Ok(number) = value.cast_exact::<PyComplex>() {
            Value::Complex(Complex64::new(number.real(), number.imag()))
        } else if let Ok(truth) = value.cast_exact::<PyBool>() {
            Value::Bool(truth.is_true())
        } else if value.is_exact_instance_of::<PyInt>() {
            let number = match float {
                Some(dtype) => value.extract().map(|number| Value::Float(number, dtype)),
                None => value.extract().map(Value::Signed).or_else(|_| value.extract().map(Value::Unsigned)),
            };
            let Ok(number) = number else {
                raise!(value.py(), DTypeError, "`{}` is too large an integer", wanted.name)
            };
            number
        } else {
            return Ok(None);
        }))
    }
}

impl<'a, 'py> Operand<'a, 'py> {
    #[inline]
    pub fn new(value: &Bound<'py, PyAny>, wanted: Wanted<'a>) -> PyResult<Operand<'a, 'py>> {
        match Value::of(value, wanted)? {
            Some(value) => Ok(Operand { wanted, value, origin: None }),
            None => Operand::adapted(value, wanted),
        }
    }

    /// An argument of which only the name matters.
    pub fn unused(wanted: Wanted<'a>) -> Operand<'a, 'py> {
        Operand { wanted, value: Value::Bool(false), origin: None }
    }

    #[cold]
    fn adapted(value: &Bound<'py, PyAny>, wanted: Wanted<'a>) -> PyResult<Operand<'a, 'py>> {
        let (py, Wanted { name, role, dtype }) = (value.py(), wanted);
        let adapter = match role {
            Role::Param => intern!(py, "as_number"),
            Role::In => intern!(py, "as_input"),
            _ => intern!(py, "as_output"),
        };
        let arrays = py.import(intern!(py, "lanevm._arrays"))?;
        let (plain, origin): (Bound<PyAny>, _) =
            arrays.call_method1(adapter, (name, value, dtype.map(DType::name)))?.extract()?;
        match Value::of(&plain, wanted)? {
            Some(value) => Ok(Operand { wanted, value, origin }),
            None => {
                raise!(py, DTypeError, "`{name}` has the dtype {}, which is not supported", plain.getattr("dtype")?)
            }
        }
    }

    #[inline]
    fn plain(&self) -> Option<&Plain<'py>> {
        if let Value::Array(plain) = &self.value { Some(plain) } else { None }
    }

    /// The argument, without its name. Its list must have been [separated](separate).
    #[inline]
    pub fn arg(&self) -> Arg<'_> {
        match self.value {
            Value::Bool(value) => value.into(),
            Value::Signed(value) => value.into(),
            Value::Unsigned(value) => value.into(),
            Value::Float(value, DType::F32) => (value as f32).into(),
            Value::Float(value, DType::F16) => rounded::<f16>(value).into(),
            Value::Float(value, DType::BF16) => rounded::<bf16>(value).into(),
            Value::Float(value, _) => value.into(),
            Value::Complex(value) => value.into(),
            // SAFETY: the array is plain and kept alive, and if it is written no other overlaps it. That nothing writes it
            // or moves its memory, as `resize(refcheck=False)` does, until the call ends is the user's promise.
            Value::Array(ref plain @ Plain { ref array, dtype, data, len, start }) => unsafe {
                match (self.wanted.is_written(), start) {
                    (true, None) => Arg::shaped(Arg::from_raw_parts_mut(dtype, data, len), array.shape()),
                    (false, None) if array.ndim() == 1 => Arg::from_raw_parts(dtype, data, len),
                    (false, None) => Arg::shaped(Arg::from_raw_parts(dtype, data, len), array.shape()),
                    (true, Some(start)) => plain.strided(Arg::from_raw_parts_mut(dtype, data, len), start),
                    (false, Some(start)) => plain.strided(Arg::from_raw_parts(dtype, data, len), start),
                }
            },
        }
    }

    #[inline]
    pub fn named(&self) -> Arg<'_> {
        Arg::named(self.wanted.name, self.arg())
    }

    /// Adds words that tell apart all that a kernel may assume of it. A float's value counts only if `with_floats`.
    #[inline]
    pub fn describe(&self, with_floats: bool, words: &mut impl FnMut(usize)) {
        let (kind, value) = match self.value {
            Value::Bool(value) => (0, value.into()),
            Value::Signed(value) => (1, value as usize),
            Value::Unsigned(value) => (2, value as usize),
            Value::Float(value, _) => (3, if with_floats { value.to_bits() as usize } else { 0 }),
            Value::Complex(_) => (4, 0),
            Value::Array(Plain { ref array, dtype, data, start, .. }) => {
                words(5 + usize::from(start.is_some()) + 8 * dtype as usize + 512 * array.ndim());
                array.shape().iter().copied().for_each(&mut *words);
                start.iter().flat_map(|_| array.strides()).for_each(|&stride| words(stride as usize));
                if array.ndim() == 0 && (with_floats || !dtype.is_float()) {
                    // SAFETY: an array of rank 0 has one element, at `data`.
                    unsafe { std::slice::from_raw_parts(data, dtype.size()) }
                        .iter()
                        .for_each(|&byte| words(byte.into()));
                }
                return;
            }
        };
        words(kind);
        words(value);
    }

    /// The array that the caller has given.
    fn given(&self) -> Option<&Bound<'py, PyAny>> {
        self.origin.as_ref().or(self.plain().map(|plain| plain.array.as_any()))
    }

    /// Whether the two have an element in common.
    #[inline]
    pub fn overlaps(&self, other: &Operand<'_, 'py>) -> PyResult<bool> {
        let (Some(one), Some(two)) = (self.plain(), other.plain()) else { return Ok(false) };
        if !one.meets(two) && self.origin.is_none() {
            return Ok(false);
        }
        one.array.py().import("numpy")?.call_method1("shares_memory", (self.given(), other.given()))?.extract()
    }

    /// Whether writing this may change an element of `other`. For two that are written, the answer is exact.
    #[inline]
    fn reaches(&self, other: &Operand<'_, 'py>) -> PyResult<bool> {
        let meet = || self.plain().zip(other.plain()).is_some_and(|(one, two)| one.meets(two));
        if other.wanted.is_written() { self.overlaps(other) } else { Ok(meet()) }
    }

    /// Ends a launch that has written this array. Gives it, cut to `shape` if the program has trimmed it.
    #[inline]
    pub fn finish(&self, shape: Option<&[usize]>) -> PyResult<Bound<'py, PyAny>> {
        let array = &self.plain().expect("only arrays are written").array;
        let py = array.py();
        if let Some(origin) = &self.origin {
            origin.set_item(py.Ellipsis(), array)?;
        }
        let whole = self.origin.as_ref().unwrap_or(array.as_any());
        match shape.and_then(<[usize]>::first) {
            Some(&rows) if Some(&rows) != array.shape().first() => {
                whole.get_item(PySlice::new(py, 0, rows as isize, 1))
            }
            _ => Ok(whole.clone()),
        }
    }
}

/// Copies each input that shares memory with a written array, so that it is read as it was, as in NumPy.
#[inline]
pub fn separate(py: Python, operands: &mut [Operand]) -> PyResult<()> {
    for target in 0..operands.len() {
        for other in (0..operands.len()).filter(|&other| other != target) {
            let (written, read) = (&operands[target], &operands[other]);
            if !written.wanted.is_written() {
                break;
            } else if let Some(two) = read.plain()
                && written.reaches(read)?
            {
                if read.wanted.is_written() {
                    let (one, two) = (written.wanted.name, read.wanted.name);
                    raise!(py, ArgumentError, "`{one}` and `{two}` share memory, and both are written");
                }
                operands[other] = Operand::new(&two.array.call_method1("copy", ("K",))?, read.wanted)?;
            }
        }
    }
    Ok(())
}
