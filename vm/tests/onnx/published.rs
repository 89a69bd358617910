//! Real models against ONNX Runtime. `prepare.py` fills the folder that `LANEVM_ONNX_MODELS` names.

use crate::conformance::{entries, name};
use lanevm::files::Reader;
use lanevm::onnx::Model;
use lanevm::{Arg, Array, DType, Vm};
use std::path::Path;
use std::{env, fs};

/// As in the harness.
const MAX_RATIO: f64 = 1.25;

/// How far a model is from its expected outputs, over all its sets of inputs.
#[derive(Debug)]
struct Distance {
    error: f64,
    /// The least over the rows along the last axis.
    cosine: f64,
    /// For a quantised model, how many times as far from the original model as ONNX Runtime it is.
    ratio: Option<f64>,
    compiles: u64,
}

fn arrays(path: &Path) -> lanevm::Result<Vec<(String, Array)>> {
    let mut file = Reader::open(path)?;
    file.names().to_vec().into_iter().map(|name| file.read(&name).map(|array| (name, array))).collect()
}

fn squared_distance(a: &Array, b: &Array) -> lanevm::Result<f64> {
    let (a, b) = (a.cast(DType::F64)?, b.cast(DType::F64)?);
    Ok(a.as_slice::<f64>()?.iter().zip(b.as_slice::<f64>()?).map(|(a, b)| (a - b).powi(2)).sum())
}

fn distance(folder: &Path) -> lanevm::Result<Distance> {
    let (vm, model) = (Vm::new(), Model::open(folder.join("model.onnx"))?);
    let (mut error, mut cosine) = (0.0_f64, 1.0_f64);
    let (mut ours, mut theirs) = (0.0, 0.0);
    for set in entries(folder, "test_data_set") {
        let (inputs, path) = (arrays(&set.join("feed.npz"))?, set.join("outputs.npz"));
        let outputs = vm.run_model(&model, inputs.iter().map(|(name, x)| Arg::named(name, x)).collect::<Vec<_>>())?;
        // A model with random operators has no expected outputs.
        for (output, expected) in if path.exists() { arrays(&path)? } else { Vec::new() } {
            let (actual, expected) = (outputs[&*output].cast(DType::F64)?, expected.cast(DType::F64)?);
            assert_eq!(actual.shape(), expected.shape(), "{}", path.display());
            if let Ok(mut original) = Reader::open(set.join("original.npz")) {
                let original = original.read(&output)?;
                ours += squared_distance(&actual, &original)?;
                theirs += squared_distance(&expected, &original)?;
            }
            let width = actual.shape().last().map_or(1, |&width| width.max(1));
            for (a, b) in actual.as_slice::<f64>()?.chunks(width).zip(expected.as_slice::<f64>()?.chunks(width)) {
                assert!(a.iter().all(|a| !a.is_nan()), "{}", path.display());
                let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
                error = a.iter().zip(b).fold(error, |error, (a, b)| error.max((a - b).abs()));
                cosine = cosine.min(dot(a, b) / (dot(a, a) * dot(b, b)).sqrt());
            }
        }
    }
    Ok(Distance {
        error,
        cosine,
        ratio: (theirs > 0.0).then(|| f64::sqrt(ours / theirs)),
        compiles: vm.cache_stats().misses,
    })
}

#[test]
#[ignore = "needs the models that prepare.py makes"]
fn real_models_match_onnx_runtime() {
    let root = env::var_os("LANEVM_ONNX_MODELS").expect("LANEVM_ONNX_MODELS is set");
    let folders = entries(Path::new(&root), &env::var("LANEVM_ONNX_FILTER").unwrap_or_default());
    let fails = |folder: &&std::path::PathBuf| {
        let limits: serde_json::Value = serde_json::from_slice(&fs::read(folder.join("limits.json")).unwrap()).unwrap();
        let (found, limit) = (distance(folder), |key: &str| limits[key].as_f64().unwrap());
        println!("{}: {found:?}", name(folder));
        !found.is_ok_and(|found| {
            let agrees = found.error <= limit("error") && found.cosine >= limit("cosine");
            found.ratio.map_or(agrees, |ratio| ratio <= MAX_RATIO) && found.compiles as f64 <= limit("compiles")
        })
    };
    let failed: Vec<_> = folders.iter().filter(fails).collect();
    assert!(failed.is_empty() && !folders.is_empty(), "{failed:?}");
}
