//! Says what a photo shows, with ResNet-18.
//!
//! `cargo run --release -p lanevm-models --features pretrained --example classify -- photo.jpg`

mod hub;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use image::imageops::FilterType;
use image::{DynamicImage, ImageDecoder, ImageReader};
use lanevm::nn::Weights;
use lanevm::{Array, DType, Tensor, Vm, files};
use lanevm_models::ResNet;
use std::io::{Write, stdout};
use std::path::{Path, PathBuf};
use std::time::Instant;

const SIDE: usize = 224;

/// The share of the shorter side that timm keeps for this model.
const CROP: f64 = 0.95;

/// Of each colour, over ImageNet.
const MEAN: [f32; 3] = [0.485, 0.456, 0.406];
const DEVIATION: [f32; 3] = [0.229, 0.224, 0.225];

/// A model whose config.json names ImageNet's classes, which timm's does not.
const LABELS: &str = "microsoft/resnet-50";

/// Says what a photo shows, with ResNet-18.
#[derive(Parser)]
struct Options {
    /// A JPEG or PNG file
    photo: PathBuf,
    /// A folder with model.safetensors, or a model's name on Hugging Face
    #[arg(long, default_value = "timm/resnet18.a1_in1k")]
    model: String,
    /// A folder or a model whose config.json has id2label. Without it, the classes of a folder's model are numbers
    #[arg(long)]
    labels: Option<String>,
    /// Also write the cropped pixels and the logits to this .safetensors or .npz file
    #[arg(long)]
    save: Option<PathBuf>,
}

/// The upright photo's centre, as bytes of `[SIDE, SIDE, 3]`.
fn pixels(path: &Path) -> Result<Array> {
    let mut decoder = ImageReader::open(path)?.with_guessed_format()?.into_decoder()?;
    let orientation = decoder.orientation()?;
    let mut photo = DynamicImage::from_decoder(decoder)?;
    photo.apply_orientation(orientation);
    let (width, height) = (photo.width(), photo.height());
    let side = (f64::from(width.min(height)) * CROP).ceil() as u32;
    ensure!(side > 0, "it has no pixels");
    let centre = photo.crop_imm((width - side) / 2, (height - side) / 2, side, side);
    let resized = centre.resize_exact(SIDE as u32, SIDE as u32, FilterType::CatmullRom);
    Ok(Array::from_vec(resized.into_rgb8().into_raw(), [SIDE, SIDE, 3])?)
}

fn main() -> Result<()> {
    let options = Options::parse();
    let pixels = pixels(&options.photo).with_context(|| format!("cannot read {}", options.photo.display()))?;
    let weights = Weights::load(hub::file(&options.model, "model.safetensors")?)?;
    let labels = options.labels.as_deref().or((!Path::new(&options.model).is_dir()).then_some(LABELS));
    let labels = labels.map(hub::config).transpose()?.unwrap_or_default();

    // The normalisation and the choice of the best five are part of the kernel.
    let start = Instant::now();
    let [mean, deviation] = [MEAN, DEVIATION].map(|values| Tensor::array(values).astype(DType::F32));
    let colours = Tensor::input("pixels", DType::U8, [SIDE, SIDE, 3]).astype(DType::F32) / 255.0;
    let image = ((colours - mean) / deviation).transpose([2, 0, 1]).expand_dims(0);
    let logits = ResNet::DEPTH_18.forward(&weights, &image)?.squeeze(0);
    let [shares, classes] = logits.softmax(0).topk(5, 0);
    let model = Vm::new().compile(&[logits.named("logits"), shares.named("shares"), classes.named("classes")])?;
    let (compiled, start) = (start.elapsed(), Instant::now());
    let outputs = model.run((&pixels,))?;
    eprintln!("compiled in {compiled:.2?}, ran in {:.2?}", start.elapsed());

    for (share, class) in outputs["shares"].as_slice::<f32>()?.iter().zip(outputs["classes"].as_slice::<i64>()?) {
        let label = labels["id2label"][class.to_string()].as_str().map_or(format!("class {class}"), Into::into);
        writeln!(stdout(), "{:5.1}%  {label}", 100.0 * share)?;
    }
    if let Some(path) = options.save {
        files::save(path, &[("pixels", &pixels), ("logits", &outputs["logits"])])?;
    }
    Ok(())
}
