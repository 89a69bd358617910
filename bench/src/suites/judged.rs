//! A benchmark whose values NumPy judges, by running a text on the same arrays. Both allocate their result.

use crate::benchmark::{Medians, fastest_peer};
use crate::case::{Runner, Subject, Task, repeat};
use crate::data::{Data, Fill, Kind, Slot, Tolerance};
use anyhow::{Result, ensure};
use lanevm::{Arg, Array, DType, Kernel};
use serde_json::json;
use std::time::{Duration, Instant};

/// For `f64`. It is wide enough for the condition number of a random matrix.
const DOUBLE: Tolerance = Tolerance { relative: 1e-8, outliers: 0.0 };

/// For `f32`. It is wide enough for a sum that NumPy takes in order.
const SINGLE: Tolerance = Tolerance { relative: 1e-3, outliers: 0.0 };

/// An argument: a view of `memory` that starts at its first element.
pub(super) struct Input {
    name: String,
    memory: Array,
    shape: Vec<usize>,
    /// In elements.
    strides: Vec<usize>,
}

impl Input {
    pub fn row_major(name: &str, memory: Array) -> Input {
        let shape = memory.shape().to_vec();
        let strides = (1..=shape.len()).map(|next| shape[next..].iter().product()).collect();
        Input { name: name.into(), memory, shape, strides }
    }

    pub fn transposed(mut self) -> Input {
        self.shape.reverse();
        self.strides.reverse();
        self
    }

    /// With every other element along the last axis.
    pub fn sliced(mut self) -> Input {
        if let Some((length, stride)) = self.shape.last_mut().zip(self.strides.last_mut()) {
            (*length, *stride) = (length.div_ceil(2), *stride * 2);
        }
        self
    }

    fn argument(&mut self) -> Arg<'_> {
        let strides: Vec<isize> = self.strides.iter().map(|&stride| stride as isize).collect();
        let view = Arg::strided(&mut self.memory, 0, &self.shape, strides).expect("the view lies within its memory");
        Arg::named(&self.name, view)
    }

    /// The arguments of `np.ndarray`, but for the buffer.
    fn description(&self) -> serde_json::Value {
        let dtype = self.memory.dtype();
        let strides: Vec<usize> = self.strides.iter().map(|stride| stride * dtype.size()).collect();
        json!({ "shape": self.shape, "dtype": in_numpy(dtype), "strides": strides })
    }
}

/// NumPy's name for the type.
fn in_numpy(dtype: DType) -> String {
    let kind = match dtype {
        DType::Bool => "b",
        DType::C64 | DType::C128 => "c",
        _ => &dtype.name()[..1],
    };
    format!("{kind}{}", dtype.size())
}

fn arguments(inputs: &mut [Input]) -> Vec<Arg<'_>> {
    inputs.iter_mut().map(Input::argument).collect()
}

pub(super) struct Judged {
    kernel: Kernel,
    compile_time: Duration,
    inputs: Vec<Input>,
    /// For the peer: a description in JSON, the bytes of each input, and the output.
    data: Data,
    expected: Array,
}

impl Judged {
    /// The kernel that `compile` makes for `inputs`, beside NumPy's value of `text`.
    pub fn new(
        text: &str,
        mut inputs: Vec<Input>,
        compile: impl FnOnce(&mut [Arg]) -> lanevm::Result<Kernel>,
    ) -> Result<Judged> {
        let start = Instant::now();
        let kernel = compile(&mut arguments(&mut inputs))?;
        let compile_time = start.elapsed();
        let expected = kernel.run(arguments(&mut inputs))?.into_single()?;

        let views: Vec<_> = inputs.iter().map(Input::description).collect();
        let result = json!([in_numpy(expected.dtype()), expected.shape()]);
        let description = json!({ "text": text, "views": views, "result": result }).to_string();
        let contents = inputs.iter().map(|input| (&*input.name, input.memory.as_bytes()));
        let contents: Vec<_> = [("description", description.as_bytes())].into_iter().chain(contents).collect();
        let slot = |name, kind, length| Slot::new(name, kind, &[length], Fill::Unwritten);
        let mut slots: Vec<Slot> = contents.iter().map(|(name, bytes)| slot(name, Kind::Uint8, bytes.len())).collect();
        let real = expected.dtype().real();
        let kind = match real {
            DType::Bool => Kind::Uint8,
            DType::F16 => Kind::Uint16,
            _ => Kind::of(real)?,
        };
        slots.push(slot("out", kind, expected.as_bytes().len() / real.size()));
        let mut data = Data::allocate(slots)?;
        data.arrays().into_iter().zip(contents).for_each(|(array, (_, bytes))| array.copy_from_slice(bytes));
        Ok(Judged { kernel, compile_time, inputs, data, expected })
    }
}

impl Subject for Judged {
    fn runner(&mut self) -> Runner<'_> {
        let (kernel, mut args) = (&self.kernel, arguments(&mut self.inputs));
        repeat(move || kernel.run(&mut args))
    }

    fn check(&mut self) -> Result<()> {
        let again = self.kernel.run(arguments(&mut self.inputs))?.into_single()?;
        ensure!(again.as_bytes() == self.expected.as_bytes(), "wrong result: it differs between launches");
        Ok(())
    }

    fn compiled(&self) -> Option<(Duration, String)> {
        Some((self.compile_time, self.kernel.engine().to_string()))
    }

    fn task(&mut self) -> Result<Option<Task<'_>>> {
        self.data.reset_output();
        let tolerance = if self.expected.dtype().real() == DType::F64 { DOUBLE } else { SINGLE };
        Ok(Some(Task { kernel: "expression", data: &mut self.data, expected: self.expected.as_bytes(), tolerance }))
    }
}

/// LaneVM's time and NumPy's, for each of the benchmarks `names` that both ran. `None` if there is none.
pub(super) fn beside_numpy(names: &[String], time: Medians) -> Option<Vec<[f64; 2]>> {
    let both = |name: &String| Some([time(name)?, time(&fastest_peer(name))?]);
    Some(names.iter().filter_map(both).collect::<Vec<_>>()).filter(|times| !times.is_empty())
}

pub(super) fn ratios(times: Vec<[f64; 2]>) -> Vec<f64> {
    times.into_iter().map(|[ours, theirs]| ours / theirs).collect()
}
