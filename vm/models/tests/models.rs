//! The models, at sizes that run quickly. `pretrained.py` and the harness's peers compare them with PyTorch.

use lanevm::nn::{KvCache, Mask, Weights};
use lanevm::{Arg, Array, DType, Result, Tensor, Vm, dims};
use lanevm_models::*;

/// The learnt numbers in a store, which leaves out the statistics of batch norms.
fn parameters(weights: &Weights) -> usize {
    let learnt = weights.names().into_iter().filter(|name| !name.contains("running_"));
    learnt.map(|name| weights.array(&name).unwrap().len()).sum()
}

/// Runs a model with seeded weights on a batch of two, whose results must differ and have an ordinary size.
#[track_caller]
fn check(model: impl Fn(&Weights, &Tensor) -> Result<Tensor>, x: Tensor, shape: &[usize]) -> usize {
    let (vm, weights) = (Vm::new(), Weights::seeded(0));
    let y = vm.compile(&[model(&weights, &x).unwrap()]).unwrap().run(()).unwrap().into_single().unwrap();
    assert_eq!(y.shape(), shape);
    let (first, second) = y.as_slice::<f32>().unwrap().split_at(y.len() / 2);
    let apart = first.iter().zip(second).map(|(a, b)| (a - b).abs()).sum::<f32>() / first.len() as f32;
    assert!((1e-4..1e2).contains(&apart), "the results are {apart} apart");
    parameters(&weights)
}

fn noise(shape: &[usize]) -> Tensor {
    Tensor::normal(DType::F32, shape, 1)
}

fn tokens() -> Tensor {
    Tensor::arange(0, 10, 1).reshape([2, 5])
}

#[test]
fn classifiers_have_their_published_sizes() {
    let images = || noise(&[2, 3, 32, 32]);
    assert_eq!(check(|w, x| ResNet::DEPTH_18.forward(w, x), images(), &[2, 1000]), 11_689_512);
    assert_eq!(check(efficientnet_b0, images(), &[2, 1000]), 5_288_548);
    let weights = Weights::seeded(0);
    assert_eq!(ResNet::DEPTH_50.forward(&weights, &images()).unwrap().shape().unwrap(), dims![2, 1000]);
    assert_eq!(parameters(&weights), 25_557_032);
}

#[test]
fn generative_models_run() {
    assert_eq!(check(dcgan_generator, noise(&[2, 100, 1, 1]), &[2, 3, 64, 64]), 3_576_704);
    assert_eq!(check(dcgan_discriminator, noise(&[2, 3, 64, 64]), &[2]), 2_765_568);
    let decoded = |w: &Weights, x: &Tensor| vae(w, x, &noise(&[2, 20])).map(|[decoded, ..]| decoded);
    assert_eq!(check(decoded, noise(&[2, 784]), &[2, 784]), 652_824);
}

#[test]
fn sequence_models_run() {
    check(small_transformer, tokens(), &[2, 5, 1000]);
    check(lstm_classifier, tokens(), &[2, 10]);
    check(gru_classifier, tokens(), &[2, 10]);
    let bert = Bert { vocabulary: 10, positions: 8, width: 16, heads: 2, layers: 2 };
    check(|w, x| bert.forward(w, x, &(x % 2), &Mask::none()), tokens(), &[2, 5, 16]);
}

#[test]
fn gpt2_decodes_with_its_cache_as_in_one_pass() -> Result<()> {
    let model = Gpt2 { vocabulary: 10, positions: 8, width: 16, heads: 2, layers: 2 };
    let (vm, weights, text) = (Vm::new(), &Weights::seeded(0), [3_i64, 1, 4, 1, 5, 9]);
    let whole = model.forward(weights, &Tensor::from(&Array::from_vec(text.to_vec(), [1, 6])?), None)?;
    let wanted = vm.compile(&[model.logits(weights, &whole)?])?.run(())?.into_single()?;

    let mut cache = KvCache::new("past", model.positions);
    let states = model.forward(weights, &Tensor::input("tokens", DType::I64, dims![1, "new"]), Some(&mut cache))?;
    let step = vm.compile(&[&[model.logits(weights, &states)?.named("logits")], cache.updates()].concat())?;
    let (mut buffers, mut found) = (cache.buffers(1)?, Vec::<f32>::new());
    for (past, new) in [(0_usize, 3), (3, 1), (4, 2)] {
        let mut args =
            vec![Arg::named("tokens", Arg::shaped(&text[past..past + new], [1, new])), Arg::named("past", past)];
        args.extend(buffers.iter_mut().map(|(name, array)| Arg::named(name, array)));
        found.extend(step.run(args)?["logits"].as_slice::<f32>()?);
    }
    assert_eq!(found.len(), wanted.len());
    assert!(found.iter().zip(wanted.as_slice::<f32>()?).all(|(a, b)| (a - b).abs() < 1e-5));
    Ok(())
}

#[test]
fn products_after_an_embedding_keep_their_threads() {
    let logits = small_transformer(&Weights::seeded(0), &Tensor::input("tokens", DType::I64, [4, 128])).unwrap();
    let report = Vm::new().compile(&[logits]).unwrap().report().to_string();
    assert!(report.contains("threaded") && !report.contains("two iterations may write one element"));
}
