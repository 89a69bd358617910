//! Trains a small convolutional network on Fashion-MNIST, the pictures of clothes that Zalando Research labelled.

mod data;
mod plot;

use anyhow::Result;
use clap::Parser;
use data::{PIXELS, SIDE, Samples};
use indicatif::{ProgressBar, ProgressStyle};
use lanevm::nn::{Reduction, Weights, cross_entropy};
use lanevm::train::{Adam, Trainer};
use lanevm::{Arg, DType, Tensor, Vm, dims, files};
use std::path::PathBuf;
use std::time::Instant;

const BATCH: usize = 64;
const TEST_BATCH: usize = 250;
const FIRST_RATE: f64 = 2e-3;
const DROPOUT: f64 = 0.25;

/// Trains a small convolutional network on Fashion-MNIST.
#[derive(Parser)]
struct Options {
    /// The folder with the four IDX files, packed by gzip or not
    #[arg(long, default_value = "/usr/share/datasets/fashion-mnist")]
    data: PathBuf,
    /// Passes over the training images
    #[arg(long, default_value_t = 3)]
    epochs: usize,
    /// Where the plot of the loss goes
    #[arg(long, default_value = "loss.svg")]
    plot: PathBuf,
    /// A .safetensors file that is written after each epoch. If it exists, training goes on from it
    #[arg(long)]
    checkpoint: Option<PathBuf>,
    /// By default, all cores
    #[arg(long)]
    threads: Option<usize>,
}

/// The logits for the input `images`, and the input `labels`.
fn model(weights: &Weights) -> Result<[Tensor; 2]> {
    let images = Tensor::input("images", DType::U8, dims!["batch", 1, SIDE, SIDE]);
    let logits = lanevm_models::small_cnn(weights, &(images.astype(DType::F32) / 127.5 - 1.0), DROPOUT)?;
    Ok([logits, Tensor::input("labels", DType::U8, ["batch"])])
}

fn arguments<'a>(pixels: &'a [u8], labels: &'a [u8]) -> [Arg<'a>; 2] {
    [Arg::shaped(pixels, [labels.len(), 1, SIDE, SIDE]), labels.into()]
}

fn accuracy(vm: &Vm, weights: &Weights, test: &Samples) -> Result<f64> {
    let [logits, labels] = model(&weights.frozen()?)?;
    let (count_right, mut right) = (vm.compile(&[logits.argmax(1).equal(labels).sum(..)])?, 0);
    for (pixels, labels) in test.pixels.chunks(TEST_BATCH * PIXELS).zip(test.labels.chunks(TEST_BATCH)) {
        right += count_right.run(arguments(pixels, labels))?["out"].as_slice::<i64>()?[0];
    }
    Ok(right as f64 / test.labels.len() as f64)
}

fn main() -> Result<()> {
    let (options, start) = (Options::parse(), Instant::now());
    let (train, test) = (Samples::load(&options.data, "train")?, Samples::load(&options.data, "t10k")?);
    let vm = options.threads.map_or(Vm::builder(), |threads| Vm::builder().threads(threads)).build()?;

    let weights = Weights::seeded(0).trainable()?;
    let [logits, labels] = model(&weights)?;
    let loss = cross_entropy(&logits, &labels, Reduction::Mean);
    let mut trainer = Trainer::builder(Adam::default()).build(&vm, &weights, &loss)?;
    match &options.checkpoint {
        Some(path) if path.exists() => trainer.restore(path)?,
        Some(path) => trainer.save(path)?,
        None => {}
    }

    let (first, each) = (trainer.steps() as usize, train.labels.len().div_ceil(BATCH));
    let total = options.epochs.saturating_mul(each);
    let style = ProgressStyle::with_template("{bar:40} {pos}/{len} steps, {eta} left, loss {msg}")?;
    let bar = ProgressBar::new(total as u64).with_style(style).with_position(first as u64);
    let (mut losses, mut batch) = (Vec::new(), Samples { pixels: Vec::new(), labels: Vec::new() });
    for epoch in first / each..options.epochs {
        // The order follows from the epoch alone, so a resumed run sees the same batches.
        let mut order: Vec<usize> = (0..train.labels.len()).collect();
        fastrand::Rng::with_seed(epoch as u64).shuffle(&mut order);
        for positions in order.chunks(BATCH) {
            batch.pick(&train, positions);
            trainer.set_learning_rate(FIRST_RATE * (1.0 - trainer.steps() as f64 / total as f64))?;
            losses.push(trainer.step(arguments(&batch.pixels, &batch.labels))?);
            bar.set_message(format!("{:.3}", losses[losses.len() - 1]));
            bar.inc(1);
        }
        options.checkpoint.iter().try_for_each(|path| trainer.save(path))?;
        files::replace(&options.plot, plot::svg(first, &losses)?.as_bytes())?;
        let (mean, right) =
            (losses[losses.len() - each..].iter().sum::<f64>() / each as f64, accuracy(&vm, &weights, &test)?);
        let seconds = start.elapsed().as_secs();
        bar.suspend(|| {
            println!("epoch {}: loss {mean:.3}, test accuracy {:.2}%, {seconds} s", epoch + 1, 100.0 * right)
        });
    }
    bar.finish_and_clear();
    match losses.is_empty() {
        true => println!("no epoch is left; test accuracy {:.2}%", 100.0 * accuracy(&vm, &weights, &test)?),
        false => println!("the loss is plotted in {}", options.plot.display()),
    }
    Ok(())
}
