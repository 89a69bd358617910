//! The `autograd` and `optim` categories: gradients, optimizers, and whole steps of training.

use super::nn::size;
use crate::Suite;
use crate::case::{Case, Work};
use crate::data::{Fill, Kind, Slot};
use crate::training::{FED, Goal, Losses, Training};
use lanevm::nn::{Init, Mask, Reduction, TransformerBlock, Weights, binary_cross_entropy, cross_entropy, mse_loss};
use lanevm::train::{Adam, AdamW, Optimizer, RmsProp, Sgd};
use lanevm::{Result, Tensor};
use lanevm_models::*;

pub fn suites() -> Vec<Suite> {
    let gan = Case { on_request: true, ..gan().into() };
    vec![
        passes(),
        checkpointing(),
        optimizers(),
        Suite::new("optim", "steps").cases(classifiers()).cases([autoencoder()]).cases([gan]),
    ]
}

fn floats(name: &str, shape: &[usize]) -> Slot {
    Slot::new(name, Kind::Float32, shape, Fill::Uniform(-1.0, 1.0))
}

fn indices(name: &str, shape: &[usize], count: usize) -> Slot {
    Slot::new(name, Kind::Int64, shape, Fill::Uniform(0.0, count as f64))
}

/// A step of Adam, which peers know as `train_` and `model`.
fn step(model: &str, inputs: Vec<Slot>, losses: Losses) -> Training {
    let (name, peer_kernel) = (format!("{model}/{}", size(&inputs[0].shape)), Some(format!("train_{model}")));
    Training {
        name,
        peer_kernel,
        losses,
        inputs,
        goal: Goal::Step(Adam::default().into()),
        workspace: Default::default(),
    }
}

fn classified(logits: &Tensor, labels: &Tensor) -> Vec<(Option<&'static str>, Tensor)> {
    vec![(None, cross_entropy(logits, labels, Reduction::Mean))]
}

fn classifiers() -> [Training; 3] {
    let (images, tokens) = (floats("x", &[64, 1, 28, 28]), [8, 64]);
    [
        step("mlp", vec![floats("x", &[128, 784]), indices("y", &[128], 10)], |w, x| {
            Ok(classified(&mlp(w, &x[0])?, &x[1]))
        }),
        step("cnn", vec![images, indices("y", &[64], 10)], |w, x| Ok(classified(&small_cnn(w, &x[0], 0.0)?, &x[1]))),
        step("small_transformer", vec![indices("x", &tokens, 1000), indices("y", &tokens, 1000)], |w, x| {
            Ok(classified(&small_transformer(w, &x[0])?.reshape([-1, 1000]), &x[1].ravel()))
        }),
    ]
}

fn autoencoder() -> Training {
    let pixels = Slot::new("x", Kind::Float32, &[64, 784], Fill::Uniform(0.0, 1.0));
    step("vae", vec![pixels, floats("noise", &[64, 20])], |w, x| {
        let [decoded, mean, log_variance] = vae(w, &x[0], &x[1])?;
        let divergence = (mean.square() + log_variance.exp() - log_variance - 1.0).sum(..) * 0.5;
        Ok(vec![(None, binary_cross_entropy(&decoded, &x[0], Reduction::Sum) + divergence)])
    })
}

/// A step of the discriminator, and then one of the generator.
fn gan() -> Training {
    step("gan", vec![floats("x", &[8, 3, 64, 64]), floats("noise", &[8, 100, 1, 1])], |w, x| {
        let judged = |images: &Tensor, truth: f64| -> Result<Tensor> {
            let belief = dcgan_discriminator(&w.scope("d"), images)?;
            Ok(binary_cross_entropy(&belief, &belief.full_like(truth), Reduction::Mean))
        };
        let fake = dcgan_generator(&w.scope("g"), &x[1])?;
        Ok(vec![(Some("d"), judged(&x[0], 1.0)? + judged(&fake, 0.0)?), (Some("g"), judged(&fake, 1.0)?)])
    })
}

fn passes() -> Suite {
    classifiers().into_iter().fold(Suite::new("autograd", "passes"), |suite, model| {
        let names = ["forward", "backward", "second_order"].map(|pass| format!("{pass}_{}", model.name));
        let pass = |(order, name): (usize, &String)| Training {
            name: name.clone(),
            peer_kernel: None,
            goal: Goal::Derivative(order),
            ..model.clone()
        };
        let suite = suite.cases(names.iter().enumerate().map(pass));
        names[1..].iter().cloned().fold(suite, |suite, name| {
            let forward = names[0].clone();
            suite.derive(name.clone(), "times the forward pass", move |time| Some(time(&name)? / time(&forward)?))
        })
    })
}

fn twelve_layers<const RECOMPUTE: bool>(
    weights: &Weights,
    x: &[Tensor],
) -> Result<Vec<(Option<&'static str>, Tensor)>> {
    let options =
        TransformerBlock::builder(128, 4).feedforward(512).dropout(0.0).activation(Tensor::gelu).batch_first(true);
    let mut y = x[0].clone();
    for layer in 0..12 {
        let block = options.build(&weights.scope(layer))?;
        let forward = |x: &Tensor| block.forward(x, &Mask::causal());
        y = if RECOMPUTE { y.checkpoint(forward) } else { forward(&y) };
    }
    Ok(vec![(None, mse_loss(&y, &x[1], Reduction::Mean))])
}

fn checkpointing() -> Suite {
    let inputs = vec![floats("x", &[4, 128, 128]), floats("y", &[4, 128, 128])];
    let cases: [(_, Losses); 2] = [("kept", twelve_layers::<false>), ("recomputed", twelve_layers::<true>)];
    let cases = cases.map(|(name, losses)| Training { peer_kernel: None, ..step(name, inputs.clone(), losses) });
    let [kept, recomputed] = cases.each_ref().map(|case| case.name.clone());
    let suite = Suite::new("autograd", "checkpointing").cases(cases.clone());
    let suite = cases.into_iter().fold(suite, |suite, Training { name, workspace, .. }| {
        suite.derive(name.clone(), "MB of workspace", move |time| time(&name).map(|_| workspace.get() as f64 / 1e6))
    });
    suite.derive(recomputed.clone(), "times as long", move |time| Some(time(&recomputed)? / time(&kept)?))
}

fn optimizers() -> Suite {
    // Each with the arrays that it reads and writes, of the weights' size.
    let optimizers: [(_, Optimizer, u64); 4] = [
        ("sgd", Sgd::default().momentum(0.9).into(), 5),
        ("adam", Adam::default().into(), 7),
        ("adamw", AdamW::default().into(), 7),
        ("rmsprop", RmsProp::default().into(), 5),
    ];
    let update = |(name, optimizer, arrays): (&str, Optimizer, u64)| {
        let losses: Losses = |w, x| {
            let count = x[0].shape().and_then(|shape| shape[0].size()).unwrap_or(0);
            w.get(FED, [count], Init::Uniform(-1.0, 1.0)).map(|_| vec![(None, 0.0.into())])
        };
        [100_000, 10_000_000].map(|count| {
            let case =
                Training { goal: Goal::Step(optimizer.clone()), ..step(name, vec![floats("x", &[count])], losses) };
            let work = Work { elements: Some(count as u64), bytes: Some(4 * arrays * count as u64), flops: None };
            Case { work, ..case.into() }
        })
    };
    Suite::new("optim", "updates").cases(optimizers.into_iter().flat_map(update))
}
