//! Any model on the feeds that are recorded in its folder, judged by the outputs that are recorded with them.
//!
//! | A feed has | LaneVM's outputs must |
//! |---|---|
//! | `outputs.npz`, from ONNX Runtime | Agree with those. |
//! | Also `original.npz`, from the model before it was quantised | Be about as close to these as ONNX Runtime's are. |
//! | Neither, since the model has random operators | Be finite. |

use super::{TOLERANCE, folder};
use crate::case::{Case, Runner, Subject, Task, repeat};
use crate::data::{Data, Fill, Kind, Slot, Tolerance, compare};
use anyhow::{Context, Result, ensure};
use lanevm::files::Reader;
use lanevm::onnx::Model;
use lanevm::{Arg, Array, DType, Vm, VmBuilder};
use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// How many times as far from the original model as ONNX Runtime a quantised one may be. A value that rounds the other
/// way changes all that follows it, so two correct runs differ by about as much as either does from the original.
const MAX_DISTANCE_RATIO: f64 = 1.25;

/// A voice turns roundings into shifts of phase. With its optimiser off, ONNX Runtime is as far from its own sound as LaneVM.
const SPEECH_TOLERANCE: Tolerance = Tolerance { relative: 2e-2, outliers: 0.0 };

type Arrays = BTreeMap<String, Array>;

pub fn case(name: &str, model: &'static str, feeds: Range<usize>) -> Case {
    let setup =
        move |settings| Ok(Box::new(Instance::new(&folder(model)?, feeds.clone(), settings)?) as Box<dyn Subject>);
    Case { on_request: true, ..Case::new(name, setup) }
}

struct Instance {
    path: PathBuf,
    vm: Vm,
    model: Model,
    compiled: (Duration, String),
    /// The folder and the inputs of each feed.
    feeds: Vec<(PathBuf, Arrays)>,
    data: Data,
}

pub fn read(path: &Path) -> Result<Arrays> {
    let mut file = Reader::open(path)?;
    file.names().to_vec().into_iter().map(|name| Ok((name.clone(), file.read(&name)?))).collect()
}

fn arguments(inputs: &Arrays) -> Vec<Arg<'_>> {
    inputs.iter().map(|(name, array)| Arg::named(name, array)).collect()
}

/// The paths of the model and of the feed in each of `sets`, one on each line, and a byte that a peer sets if it has run them.
pub fn for_peer<'a>(model: &Path, sets: impl IntoIterator<Item = &'a PathBuf>) -> Result<Data> {
    let paths = [model.to_owned()].into_iter().chain(sets.into_iter().map(|set| set.join("feed.npz")));
    let text = paths.map(|path| path.into_os_string().into_encoded_bytes()).collect::<Vec<_>>().join(&b'\n');
    let bytes = |name, length| Slot::new(name, Kind::Uint8, &[length], Fill::Unwritten);
    let mut data = Data::generate(&[bytes("paths", text.len()), bytes("ran", 1)])?;
    data.arrays()[0].copy_from_slice(&text);
    Ok(data)
}

/// Judges the `outputs` of `model` on the feed in the folder `set`.
pub fn check(model: &Path, set: &Path, outputs: &BTreeMap<&str, &Array>) -> Result<()> {
    let tolerance = if model.ends_with("piper/model.onnx") { SPEECH_TOLERANCE } else { TOLERANCE };
    let recorded = |name| Some(set.join(name)).filter(|path| path.exists()).map(|path| read(&path)).transpose();
    judge(outputs, recorded("outputs.npz")?, recorded("original.npz")?, tolerance).context(set.display().to_string())
}

impl Instance {
    fn new(folder: &Path, feeds: Range<usize>, settings: VmBuilder) -> Result<Instance> {
        let path = folder.join("model.onnx");
        let (vm, model) = (settings.build()?, Model::open(&path)?);
        let sets = feeds.map(|number| folder.join(format!("test_data_set_{number}")));
        let feeds = sets.map(|set| Ok((set.clone(), read(&set.join("feed.npz"))?))).collect::<Result<Vec<_>>>()?;

        let start = Instant::now();
        let kernels = feeds.iter().map(|(_, inputs)| vm.compile_model_for(&model, arguments(inputs)));
        let kernels = kernels.collect::<lanevm::Result<Vec<_>>>()?;
        let compiled = (start.elapsed(), kernels.first().context("the row has no feeds")?.engine().to_string());

        let data = for_peer(&path, feeds.iter().map(|(set, _)| set))?;
        Ok(Instance { path, vm, model, compiled, feeds, data })
    }
}

impl Subject for Instance {
    fn runner(&mut self) -> Runner<'_> {
        let Instance { vm, model, feeds, .. } = self;
        let mut feeds: Vec<Vec<Arg>> = feeds.iter().map(|(_, inputs)| arguments(inputs)).collect();
        repeat(move || feeds.iter_mut().try_for_each(|args| vm.run_model(model, args).map(drop)))
    }

    fn check(&mut self) -> Result<()> {
        self.feeds.iter().try_for_each(|(set, inputs)| {
            check(&self.path, set, &self.vm.run_model(&self.model, arguments(inputs))?.iter().collect())
        })
    }

    fn compiled(&self) -> Option<(Duration, String)> {
        Some(self.compiled.clone())
    }

    fn task(&mut self) -> Result<Option<Task<'_>>> {
        Ok(Some(Task { kernel: "run_recorded", data: &mut self.data, expected: &[1], tolerance: TOLERANCE }))
    }
}

fn reals(array: &Array) -> Result<Vec<f64>> {
    Ok(array.cast(DType::F64)?.as_slice()?.to_vec())
}

fn judge(
    outputs: &BTreeMap<&str, &Array>,
    expected: Option<Arrays>,
    original: Option<Arrays>,
    tolerance: Tolerance,
) -> Result<()> {
    let Some(expected) = expected else {
        return outputs.iter().try_for_each(|(name, array)| {
            ensure!(reals(array)?.iter().all(|value| value.is_finite()), "wrong result: `{name}` is not finite");
            Ok(())
        });
    };
    let (mut ours, mut theirs) = (0.0, 0.0);
    for (name, expected) in &expected {
        let actual = outputs.get(name.as_str()).with_context(|| format!("wrong result: there is no `{name}`"))?;
        let kind = |array: &Array| format!("{}{:?}", array.dtype(), array.shape());
        ensure!(kind(actual) == kind(expected), "wrong result: `{name}` is {}, not {}", kind(actual), kind(expected));
        if let Some(original) = original.as_ref().and_then(|original| original.get(name)) {
            ours += squared_distance(actual, original)?;
            theirs += squared_distance(expected, original)?;
        } else {
            let (dtype, kind) =
                if actual.dtype().is_float() { (DType::F64, Kind::Float64) } else { (DType::I64, Kind::Int64) };
            compare(kind, actual.cast(dtype)?.as_bytes(), expected.cast(dtype)?.as_bytes(), tolerance)
                .with_context(|| format!("`{name}`"))?;
        }
    }
    let (ours, theirs) = (f64::sqrt(ours), f64::sqrt(theirs));
    ensure!(
        ours <= MAX_DISTANCE_RATIO * theirs,
        "wrong result: it is {ours:.3e} from the original model's, and ONNX Runtime's is {theirs:.3e}"
    );
    Ok(())
}

/// Relative to the size of `original`, so that each output counts alike.
fn squared_distance(array: &Array, original: &Array) -> Result<f64> {
    let (values, original) = (reals(array)?, reals(original)?);
    let size = original.iter().map(|y| y * y).sum::<f64>().max(f64::MIN_POSITIVE);
    Ok(values.iter().zip(&original).map(|(x, y)| (x - y).powi(2)).sum::<f64>() / size)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict(actual: f32, expected: Option<f32>, original: Option<f32>) -> bool {
        let actual = Array::from(vec![actual]);
        let arrays = |value: f32| Arrays::from([("out".into(), Array::from(vec![value]))]);
        judge(&[("out", &actual)].into(), expected.map(arrays), original.map(arrays), TOLERANCE).is_ok()
    }

    #[test]
    fn each_kind_of_recording_tells_right_from_wrong() {
        assert!(verdict(1.0001, Some(1.0), None) && !verdict(1.1, Some(1.0), None));
        assert!(verdict(0.9, Some(1.1), Some(1.0)) && !verdict(1.2, Some(1.1), Some(1.0)));
        assert!(verdict(7.0, None, None) && !verdict(f32::NAN, None, None) && !verdict(f32::NAN, Some(1.1), Some(1.0)));
    }
}
