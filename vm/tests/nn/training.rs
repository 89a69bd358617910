//! Losses, optimizers and layers in training mode give what PyTorch's do (see `fixtures/train.py`), with the same bits
//! on every engine and thread count.

use crate::{CONFIGS, assert_close, assert_fails, input, numbers, random, run};
use fastrand::Rng;
use lanevm::nn::*;
use lanevm::train::*;
use lanevm::{Arg, Array, DType, Result, Tensor, Vm, dims};
use std::sync::LazyLock;

pub static FIXTURE: LazyLock<Weights> = LazyLock::new(|| {
    Weights::load(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/nn/fixtures/training.safetensors")).unwrap()
});

pub fn vm() -> &'static Vm {
    &CONFIGS[CONFIGS.len() - 1].vm
}

/// The fixture's network, with its first weights and this much dropout.
pub fn classifier(options: &TrainerBuilder, dropout: f64) -> Result<(Trainer, Weights)> {
    let first = FIXTURE.scope("first");
    let w =
        first.names().iter().map(|name| Ok((name, first.array(name)?))).collect::<Result<Weights>>()?.trainable()?;
    let x = Tensor::input("images", DType::F32, dims!["batch", 1, 4, 4]);
    let x = Conv2d::builder(1, 3, 3).padding(1).bias(false).build(&w.scope("conv"))?.forward(&x);
    let x = MaxPool2d::builder(2).build(&w)?.forward(&BatchNorm::new(&w.scope("norm"), 3)?.forward(&x).relu());
    let x = Linear::new(&w.scope("head"), 12, 4)?.forward(&Dropout::new(&w, dropout)?.forward(&x.reshape([-1, 12])));
    let loss = cross_entropy(&x, &Tensor::input("labels", DType::I64, ["batch"]), Reduction::Mean);
    Ok((options.build(vm(), &w, &loss)?, w))
}

/// The step on the batch that is next.
pub fn step(trainer: &mut Trainer) -> Result<f64> {
    let (images, labels, at) = (FIXTURE.array("images")?, FIXTURE.array("labels")?, trainer.steps() as usize % 20);
    let images = Arg::shaped(&images.as_slice::<f32>()?[96 * at..][..96], [6, 1, 4, 4]);
    trainer.step((images, &labels.as_slice::<i64>()?[6 * at..][..6]))
}

pub fn bits(weights: &Weights) -> Vec<Vec<u8>> {
    weights.names().iter().map(|name| weights.array(name).unwrap().as_bytes().to_vec()).collect()
}

#[test]
fn twenty_steps_of_each_optimizer() -> Result<()> {
    let (sgd, adam) = (|rate| Sgd::default().learning_rate(rate), |rate| Adam::default().learning_rate(rate));
    let centered = RmsProp::default().learning_rate(0.002).alpha(0.9).weight_decay(0.1).momentum(0.5).centered(true);
    let decayed = Trainer::builder(AdamW::default().learning_rate(0.01).weight_decay(0.5));
    let cases = [
        ("sgd", Trainer::builder(Sgd::default())),
        ("momentum", Trainer::builder(sgd(0.05).momentum(0.9).dampening(0.2).weight_decay(0.01))),
        ("nesterov", Trainer::builder(sgd(0.05).momentum(0.8).nesterov(true))),
        ("adam", Trainer::builder(Adam::default())),
        ("amsgrad", Trainer::builder(adam(0.01).betas([0.8, 0.9]).eps(1e-4).weight_decay(0.1).amsgrad(true))),
        ("adamw", Trainer::builder(AdamW::default())),
        ("matrices", decayed.decay_if(|name| name.ends_with("weight") && !name.starts_with("norm"))),
        ("rmsprop", Trainer::builder(RmsProp::default())),
        ("centered", Trainer::builder(centered)),
        ("clip_norm", Trainer::builder(sgd(0.1)).clip_norm(2.0)),
        ("clip_value", Trainer::builder(sgd(0.1)).clip_value(0.05)),
        ("schedule", Trainer::builder(adam(0.02))),
    ];
    for (case, options) in cases {
        let (mut trainer, weights) = classifier(&options, 0.0)?;
        for _ in 0..20 {
            step(&mut trainer)?;
            trainer.set_learning_rate(trainer.learning_rate() * if case == "schedule" { 0.8 } else { 1.0 })?;
        }
        assert_eq!(weights.names(), FIXTURE.scope(case).names());
        for name in weights.names() {
            let [found, wanted] = [&weights, &FIXTURE.scope(case)].map(|own| numbers(&own.array(&name).unwrap()));
            let error = found.iter().zip(wanted).map(|(a, b)| (a - b).abs()).max_by(f64::total_cmp).unwrap();
            assert!(error <= 1e-5, "{case}: `{name}` is off by {error}");
        }
    }
    Ok(())
}

#[test]
fn losses() -> Result<()> {
    type Loss = fn(&Tensor, &Tensor, Reduction) -> Tensor;
    let cases: [(_, Loss, _); 5] = [
        ("mse", mse_loss, ["logits", "shares"]),
        ("classes", cross_entropy, ["logits", "classes"]),
        ("shares", cross_entropy, ["logits", "shares"]),
        ("binary", binary_cross_entropy, ["chances", "shares"]),
        ("binary_logits", binary_cross_entropy_with_logits, ["logits", "shares"]),
    ];
    for (case, loss, names) in cases {
        let [x, target] = names.map(|name| FIXTURE.scope("losses").array(name).unwrap());
        let reductions = [("mean", Reduction::Mean), ("sum", Reduction::Sum), ("none", Reduction::None)];
        let results = reductions.map(|own| loss(&input("x", &x, &[]), &input("target", &target, &[]), own.1));
        for (found, (name, _)) in run(case, &results, &[("x", &x), ("target", &target)]).iter().zip(reductions) {
            let wanted = FIXTURE.array(&format!("losses.{case}.{name}"))?;
            assert_close(case, found, wanted.shape(), &numbers(&wanted));
        }
    }
    let evaluate = |source| vm().eval(source, (("x", &[0.5, 1.5]),));
    assert_fails(evaluate("mse_loss(x, x[:, None])"), "the target has the shape [2, 1], but must have [2]");
    assert_fails(evaluate("binary_cross_entropy(x, x)"), "a probability is not between 0 and 1");
    assert_fails(evaluate("cross_entropy(x, -1)"), "a target is neither one of the classes nor -100");
    Ok(())
}

#[test]
fn every_engine_and_thread_count_trains_to_the_same_bits() -> Result<()> {
    let batch = random(&mut Rng::with_seed(0), DType::F32, &[12, 3, 16, 16]);
    let train = |vm: &Vm| {
        let w = Weights::seeded(1).trainable()?;
        let x = Conv2d::builder(3, 24, 3).padding(1).build(&w.scope("conv"))?.forward(&input("x", &batch, &[]));
        let x = MaxPool2d::builder(4).build(&w)?.forward(&BatchNorm::new(&w.scope("norm"), 24)?.forward(&x).relu());
        let x = x.reshape([12, 24, 16]).transpose([2, 0, 1]);
        let x = TransformerBlock::builder(24, 2).feedforward(96).build(&w.scope("block"))?.forward(&x, &Mask::causal());
        let loss = Gru::builder(24, 8).build(&w)?.forward(&x, None).1.square().mean(..);
        let mut trainer = Trainer::builder(AdamW::default()).clip_norm(0.1).seed(5).build(vm, &w, &loss)?;
        let losses = [trainer.step((&batch,))?, trainer.step((&batch,))?];
        Ok::<_, lanevm::Error>((losses, bits(&w)))
    };
    let first = train(&CONFIGS[0].vm)?;
    assert!(first.0[1] < first.0[0]);
    CONFIGS[1..].iter().for_each(|config| assert!(train(&config.vm).unwrap() == first, "{} differs", config.name));
    Ok(())
}

#[test]
fn dropout_is_seeded_and_differs_by_call_and_by_step() -> Result<()> {
    let masks = |seed| {
        let w = Weights::seeded(0).trainable()?;
        let (dropout, x) = (Dropout::new(&w, 0.25)?, w.get("x", [4000], Init::Constant(3.0))?);
        let [a, b] = ["a", "b"].map(|name| dropout.forward(&x).named(name));
        let options = Trainer::builder(Sgd::default().learning_rate(0.0)).seed(seed).result(&a).result(&b);
        let mut trainer = options.build(vm(), &w, &x.sum(..))?;
        let mut step = || trainer.step(()).map(|_| ["a", "b"].map(|name| numbers(&trainer.outputs().unwrap()[name])));
        Ok::<_, lanevm::Error>([step()?, step()?].concat())
    };
    let all = [masks(0)?, masks(1)?].concat();
    assert_eq!(all[..4], masks(0)?);
    for (position, mask) in all.iter().enumerate() {
        assert!(mask.iter().all(|value| [0.0, 4.0].contains(value)));
        assert!((900..1100).contains(&mask.iter().filter(|&&value| value == 0.0).count()));
        let both = |other: &Vec<f64>| mask.iter().zip(other).filter(|(a, b)| **a + **b == 0.0).count();
        assert!(all[..position].iter().all(|other| (180..320).contains(&both(other))), "masks are independent");
    }
    Ok(())
}

#[test]
fn a_scope_is_trained_alone_and_a_layer_used_twice_averages_twice() -> Result<()> {
    let w = Weights::seeded(0).trainable()?;
    let [own, other] = ["own", "other"].map(|scope| w.scope(scope).get("x", [1], Init::Constant(1.0)).unwrap());
    let norm = BatchNorm::builder(1).momentum(0.5).build(&w.scope("norm"))?;
    let [a, b] = [[2.0_f32, 6.0], [9.0, 11.0]].map(|x| norm.forward(&Tensor::array(x).reshape([2, 1])));
    let loss = (own * other).sum(..) + (b + a).sum(..);
    let mut trainer = Trainer::builder(Sgd::default().learning_rate(0.25)).build(vm(), &w.scope("own"), &loss)?;
    assert_eq!(trainer.step(())?, 1.0);
    let frozen = w.frozen()?;
    trainer.step(())?;
    let found = ["own.x", "other.x", "norm.running_mean", "norm.running_var"]
        .map(|name| numbers(&frozen.array(name).unwrap())[0]);
    assert_eq!(found, [0.75, 1.0, 6.0, 3.25]);
    Ok(())
}

#[test]
fn an_update_is_one_pass_in_place_and_no_new_rate_compiles() -> Result<()> {
    let optimizers: [Optimizer; 4] = [
        Sgd::default().momentum(0.9).into(),
        Adam::default().amsgrad(true).into(),
        AdamW::default().into(),
        RmsProp::default().momentum(0.9).centered(true).into(),
    ];
    for optimizer in optimizers {
        let (vm, w) = (Vm::new(), Weights::seeded(0).trainable()?);
        let _ = w.get("x", [1000], Init::Constant(1.0))?;
        let options = Trainer::builder(optimizer).gradient("x", &Tensor::input("g", DType::F32, [1000]));
        let mut trainer = options.build(&vm, &w, &0.0.into())?;
        for rate in [0.1, 0.01] {
            trainer.set_learning_rate(rate)?;
            trainer.step((&[1.0_f32; 1000],))?;
        }
        assert!(numbers(&w.array("x")?)[999] < 1.0);
        assert_eq!(trainer.kernel().program().to_string().matches("LOOP").count(), 1);
        assert_eq!((trainer.outputs().unwrap().workspace_bytes(), vm.cache_stats().misses), (0, 1));
    }
    Ok(())
}

#[test]
fn a_step_that_fails_changes_nothing() -> Result<()> {
    let (mut trainer, weights) = classifier(&Trainer::builder(Adam::default()), 0.0)?;
    step(&mut trainer)?;
    let (before, pixels) = (bits(&weights), [0.5_f32; 32]);
    let images = || Arg::shaped(&pixels, [2, 1, 4, 4]);
    assert_fails(trainer.step((images(), &[1_i64, 4])), "neither one of the classes");
    assert_fails(trainer.step((images(), &[1_i64])), "`labels`");
    assert_fails(trainer.step((images(),)), "missing argument `labels`");
    assert_fails(
        trainer.step((images(), ("head.bias", &[0_f32; 4]))),
        r#"takes the arguments ["images", "labels"], not `head.bias`"#,
    );
    assert_fails(trainer.set_learning_rate(f64::NAN), "the learning rate is NaN");
    assert_eq!((trainer.steps(), bits(&weights)), (1, before));
    Ok(())
}

#[test]
fn a_trainer_that_has_no_meaning_is_an_error() -> Result<()> {
    let (w, adam) = (Weights::seeded(0).trainable()?, Trainer::builder(Adam::default()));
    let x = w.get("x", [3], Init::Constant(1.0))?;
    let fails = |options: &TrainerBuilder, loss: &Tensor, cause| assert_fails(options.build(vm(), &w, loss), cause);
    fails(&adam, &x, "needs a scalar, not the shape [3]");
    fails(&adam, &x.stop_gradient().sum(..), "the loss changes with none of these weights");
    fails(
        &adam,
        &(&x * Tensor::input("x", DType::F32, [3])).sum(..),
        "`x` is the name of one of these weights, and of another",
    );
    fails(&adam.clone().clip_norm(-1.0), &x.sum(..), "clip_norm is -1");
    fails(&adam.clone().gradient("y", &x), &x.sum(..), "no weight of floats has that name");
    fails(&adam.clone().gradient("x", &x.sum(..)), &x.sum(..), "has the shape [], not [3]");
    fails(&Trainer::builder(Adam::default().betas([0.9, 1.0])), &x.sum(..), "the second beta is 1");
    fails(&Trainer::builder(Sgd::default().nesterov(true)), &x.sum(..), "`nesterov` needs a momentum");
    assert_fails(adam.build(vm(), &w.frozen()?, &x.sum(..)), "the weights are constants");
    let lone = BatchNorm::new(&w, 3)?.forward(&Array::zeros(DType::F32, [1, 3]).map(|x| Tensor::from(&x))?);
    fails(&adam, &lone.sum(..), "more than one value in each channel");
    Ok(())
}
