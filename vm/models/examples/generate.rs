//! Continues a text with GPT-2, taking the likeliest token each time.
//!
//! `cargo run --release -p lanevm-models --features pretrained --example generate -- "Alan Turing was"`

mod hub;

use anyhow::{Context, Result, anyhow, ensure};
use clap::Parser;
use lanevm::nn::{KvCache, Weights};
use lanevm::{Arg, Array, DType, Tensor, Vm, dims, files, ix};
use lanevm_models::Gpt2;
use std::io::{Write, stdout};
use std::path::PathBuf;
use std::time::Instant;

const END_OF_TEXT: i64 = 50_256;

/// Continues a text with GPT-2, taking the likeliest token each time.
#[derive(Parser)]
struct Options {
    /// The start of the text
    prompt: String,
    /// A folder with config.json and model.safetensors, or a model's name on Hugging Face
    #[arg(long, default_value = "distilbert/distilgpt2")]
    model: String,
    /// The most tokens to add
    #[arg(long, default_value_t = 64)]
    tokens: usize,
    /// Also write all tokens, and each step's logits, to this .safetensors or .npz file
    #[arg(long)]
    save: Option<PathBuf>,
}

fn load(name: &str) -> Result<(Gpt2, Weights)> {
    let config = hub::config(name)?;
    let size = |key: &str| {
        let size = config[key].as_u64().and_then(|size| u32::try_from(size).ok());
        size.map(|size| size as usize).with_context(|| format!("{name} is no GPT-2: its config.json lacks {key}"))
    };
    let model = Gpt2 {
        vocabulary: size("vocab_size")?,
        positions: size("n_positions")?,
        width: size("n_embd")?,
        heads: size("n_head")?,
        layers: size("n_layer")?,
    };
    let weights = Weights::load(hub::file(name, "model.safetensors")?)?;
    // A file saved with the language-model head has one scope more.
    let inner = weights.scope("transformer");
    Ok((model, if inner.names().is_empty() { weights } else { inner }))
}

fn main() -> Result<()> {
    let options = Options::parse();
    let tokenizer = tiktoken_rs::r50k_base()?;
    let mut tokens: Vec<i64> = tokenizer.encode_ordinary(&options.prompt).into_iter().map(i64::from).collect();
    ensure!(!tokens.is_empty(), "the prompt is empty");
    let (model, weights) = load(&options.model)?;
    let (prompt, length) = (tokens.len(), tokens.len().saturating_add(options.tokens));
    ensure!(length <= model.positions, "the text would have {length} tokens, but the most is {}", model.positions);

    // One kernel reads the prompt and then each new token, since their number is a named dimension.
    let (vm, start, mut cache) = (Vm::new(), Instant::now(), KvCache::new("past", length));
    let states = model.forward(&weights, &Tensor::input("tokens", DType::I64, dims![1, "new"]), Some(&mut cache))?;
    let logits = model.logits(&weights, &states.index(ix![0, -1]))?;
    let step = vm.compile(&[&[logits.named("logits"), logits.argmax(0).named("next")], cache.updates()].concat())?;
    let compiled = start.elapsed();

    let (start, mut buffers, mut past, mut history) = (Instant::now(), cache.buffers(1)?, 0, Vec::<f32>::new());
    write!(stdout(), "{}", options.prompt)?;
    while tokens.len() < length && tokens.last() != Some(&END_OF_TEXT) {
        let new = Arg::shaped(&tokens[past..], [1, tokens.len() - past]);
        let mut args = vec![Arg::named("tokens", new), Arg::named("past", past)];
        args.extend(buffers.iter_mut().map(|(name, array)| Arg::named(name, array)));
        let outputs = step.run(args)?;
        let next = outputs["next"].as_slice::<i64>()?[0];
        past = tokens.len();
        tokens.push(next);
        if options.save.is_some() {
            history.extend(outputs["logits"].as_slice::<f32>()?);
        }
        // A token may be part of a character, so it is written as bytes.
        stdout().write_all(&tokenizer.decode_bytes(&[next as u32]).map_err(|error| anyhow!("{error}"))?)?;
        stdout().flush()?;
    }
    writeln!(stdout())?;
    let (added, kernels) = (tokens.len() - prompt, vm.cache_stats().misses);
    eprintln!("{kernels} kernel compiled in {compiled:.2?}; {added} tokens in {:.2?}", start.elapsed());

    if let Some(path) = options.save {
        let logits = Array::from_vec(history, [added, model.vocabulary])?;
        files::save(path, &[("tokens", &tokens.into()), ("logits", &logits), ("kernels", &vec![kernels].into())])?;
    }
    Ok(())
}
