//! What a forward pass does without. The `allocations` test shows that it allocates nothing.

use crate::{CONFIGS, configs, input, random};
use fastrand::Rng;
use lanevm::nn::*;
use lanevm::{DType, Program, Result, Tensor, dims};

#[test]
fn dropout_adds_no_instruction() -> Result<()> {
    let (weights, vm) = (Weights::seeded(0), &CONFIGS[0].vm);
    let (linear, dropout) = (Linear::new(&weights, 8, 8)?, Dropout::new(&weights, 0.5)?);
    let x = Tensor::input("x", DType::F32, dims!["n", 8]);
    let without = vm.compile(&[linear.forward(&x).relu()])?;
    let with = vm.compile(&[dropout.forward(&linear.forward(&dropout.forward(&x))).relu()])?;
    assert_eq!(with.program().to_bytes(), without.program().to_bytes());
    Ok(())
}

#[test]
fn a_recurrent_layer_is_not_unrolled() -> Result<()> {
    let lstm = Lstm::builder(8, 8).build(&Weights::seeded(0))?;
    let instructions = |length: usize| {
        let (output, _) = lstm.forward(&Tensor::input("x", DType::F32, [length, 8]), None);
        CONFIGS[0].vm.compile(&[output]).map(|kernel| kernel.program().instruction_count())
    };
    assert!(instructions(1000)? < 2 * instructions(50)?);
    Ok(())
}

#[test]
fn a_workspace_full_of_nan_changes_nothing() -> Result<()> {
    let soil = Program::parse(".program soil\n.local t u8[4000000]\nLOOP.PAR i, 4000000\nSTG t[i], 255\nEND")?;
    let w = Weights::seeded(2);
    let image = random(&mut Rng::with_seed(0), DType::F32, &[2, 3, 13, 11]);
    let x = Conv2d::builder(3, 18, 3).padding(1).build(&w.scope("stem"))?.forward(&input("x", &image, &[0]));
    let x = MaxPool2d::builder(3).stride(2).padding(1).build(&w)?.forward(&BatchNorm::new(&w, 18)?.forward(&x).relu());
    let x = Conv2d::builder(18, 18, 3).padding(1).groups(18).build(&w.scope("depthwise"))?.forward(&x);
    let x = ConvTranspose2d::builder(18, 10, 3).stride(2).padding(1).build(&w.scope("up"))?.forward(&x);
    let x = x.reshape(dims!["x_0", 10, -1]).transpose([2, 0, 1]);
    let x = TransformerBlock::builder(10, 2).feedforward(21).build(&w)?.forward(&x, &Mask::causal());
    let (y, _) = Lstm::builder(10, 7).bidirectional(true).build(&w)?.forward(&x, None);
    for config in configs::one_for_each_engine() {
        let kernel = config.vm.compile(std::slice::from_ref(&y))?;
        let clean = kernel.run((&image,))?;
        assert!(clean["out"].as_slice::<f32>()?.iter().all(|value| value.is_finite()), "{}", config.name);
        assert!(config.vm.load(&soil)?.run(())?.workspace_bytes() >= clean.workspace_bytes());
        assert_eq!(kernel.run((&image,))?["out"].as_bytes(), clean["out"].as_bytes(), "{}", config.name);
    }
    Ok(())
}
