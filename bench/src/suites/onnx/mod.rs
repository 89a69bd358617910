//! The suites that run ONNX files. `vm/tests/onnx/prepare.py` fills the folder `LANEVM_ONNX_MODELS`.

mod first;
mod generated;
mod recorded;

use crate::Suite;
use crate::case::Case;
use crate::data::Tolerance;
use anyhow::{Context, Result};
use std::ops::Range;
use std::path::PathBuf;

/// As for the other models.
const TOLERANCE: Tolerance = Tolerance { relative: 1e-3, outliers: 0.0 };

const IMAGE_MODELS: [&str; 11] = [
    "resnet18",
    "resnet50",
    "light_bvlc_alexnet",
    "light_densenet121",
    "light_inception_v1",
    "light_inception_v2",
    "light_resnet50",
    "light_shufflenet",
    "light_squeezenet",
    "light_vgg19",
    "light_zfnet512",
];

/// The rows on recorded inputs: a name that starts with the model's folder, and the feeds that one operation runs in turn.
/// The first row of each model is also a row of `startup/others`.
const RECORDED: &[(&str, Range<usize>)] = &[
    ("sklearn_forest/1", 0..1),
    ("sklearn_forest/10000", 1..2),
    ("sklearn_forest_regressor/1", 0..1),
    ("sklearn_forest_regressor/10000", 1..2),
    ("sklearn_extra_trees/1", 0..1),
    ("sklearn_extra_trees/10000", 1..2),
    ("sklearn_boosting/1", 0..1),
    ("sklearn_boosting/10000", 1..2),
    ("sklearn_hist_boosting/1", 0..1),
    ("sklearn_hist_boosting/10000", 1..2),
    ("sklearn_logistic/1", 0..1),
    ("sklearn_logistic/10000", 1..2),
    ("sklearn_linear/1", 0..1),
    ("sklearn_linear/10000", 1..2),
    ("sklearn_pipeline/1", 0..1),
    ("sklearn_pipeline/10000", 1..2),
    ("sklearn_svc/1", 0..1),
    ("sklearn_svc/10000", 1..2),
    ("nms/20_to_100_boxes", 0..4),
    ("nms/3000_to_20000_boxes", 4..8),
    ("nms/80_classes", 8..10),
    ("dft/4096", 0..1),
    ("dft/64x256", 1..2),
    ("dft/400", 2..3),
    ("stft/997x512", 0..1),
    ("minilm_quantized/1x128", 4..5),
    ("minilm_quantized/1x12", 5..6),
    ("resnet50_qdq", 0..1),
    ("resnet50_qdq_signed", 0..1),
    ("resnet50_qoperator", 0..1),
    ("mobilenetv2_100_qdq", 0..1),
    ("mobilenetv2_100_qoperator", 0..1),
    ("minilm_fused/1x128", 4..5),
    ("minilm_fused/1x12", 5..6),
    ("minilm_saved/1x128", 4..5),
    ("resnet18_saved", 0..1),
    ("minilm_q4/1x128", 4..5),
    ("minilm_q4/1x12", 5..6),
    ("minilm_q4_int8/1x128", 4..5),
    ("minilm_q4_int8/1x12", 5..6),
    ("minilm_q4_qdq/1x128", 4..5),
    ("minilm_q4_qdq/1x12", 5..6),
    ("piper/20_sentences", 0..20),
    ("piper/1x99", 11..12),
    ("smollm2/4_steps", 2..6),
    ("smollm2/prompt_128", 0..1),
    ("smollm2_q4/4_steps", 2..6),
    ("smollm2_q4/prompt_128", 0..1),
    ("smollm2_q4_int8/4_steps", 2..6),
    ("smollm2_q4_int8/prompt_128", 0..1),
    ("smollm2_gqa/4_steps", 2..6),
    ("smollm2_gqa/prompt_128", 0..1),
    ("smollm2_gqa_q4/4_steps", 2..6),
    ("smollm2_gqa_q4/prompt_128", 0..1),
];

/// The feed of MiniLM that has 128 tokens.
const TEXT_FEED: usize = 4;

pub fn suites() -> Vec<Suite> {
    let images = IMAGE_MODELS.map(|model| generated::case(model, model, 0));
    let text = |length| generated::case(&format!("minilm/1x{length}"), "minilm", length);
    let runs = RECORDED.iter().map(|(name, feeds)| recorded::case(name, model_of(name), feeds.clone()));
    let [small, usual @ ..] = IMAGE_MODELS.map(|model| (model, 0));
    let usual = [("minilm", TEXT_FEED)].into_iter().chain(usual);
    let others = RECORDED.chunk_by(|a, b| model_of(a.0) == model_of(b.0));
    let others = [small].into_iter().chain(others.map(|rows| (model_of(rows[0].0), rows[0].1.start)));
    vec![
        Suite::new("models", "onnx").cases([text(128), text(12)]).cases(images),
        Suite::new("models", "deployed").cases(runs),
        first_results("cold", usual.clone(), false),
        first_results("cached", usual, true),
        first_results("others", others, false),
    ]
}

/// `models` has each one's name and feed.
fn first_results(name: &str, models: impl Iterator<Item = (&'static str, usize)>, cached: bool) -> Suite {
    let (rows, cases): (Vec<String>, Vec<Case>) =
        models.map(|(model, feed)| (model.into(), first::case(model, feed, cached))).unzip();
    let title = "first results over ONNX Runtime's";
    let suite = Suite::new("startup", name).cases(cases);
    suite.mean_over_peer(title, rows.clone(), "onnxruntime").greatest_over_peer(title, rows, "onnxruntime")
}

fn model_of(row: &str) -> &str {
    row.split_once('/').map_or(row, |(model, _)| model)
}

fn folder(model: &str) -> Result<PathBuf> {
    let root = std::env::var_os("LANEVM_ONNX_MODELS").context("set LANEVM_ONNX_MODELS; see docs/benchmarks.md")?;
    Ok(std::path::absolute(root)?.join(model))
}
