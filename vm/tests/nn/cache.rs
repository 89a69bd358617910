//! Decoding with a key-value cache.

use crate::{CONFIGS, assert_close, assert_fails, input, numbers, random, run};
use fastrand::Rng;
use lanevm::nn::{KvCache, Mask, TransformerBlock, Weights};
use lanevm::{Arg, DType, Role, Tensor, dims};

#[test]
fn decoding_in_steps_equals_one_causal_pass() -> lanevm::Result<()> {
    let (length, batch, width) = (21, 2, 16);
    let (options, weights) = (TransformerBlock::builder(width, 2).feedforward(24), Weights::seeded(1));
    let blocks = [options.build(&weights.scope(0))?, options.norm_first(true).build(&weights.scope(1))?];
    let x = random(&mut Rng::with_seed(0), DType::F32, &[length, batch, width]);
    let whole = blocks.iter().fold(input("x", &x, &[]), |x, block| block.forward(&x, &Mask::causal()));
    let wanted = numbers(&run("one pass", &[whole], &[("x", &x)])[0]);

    let mut cache = KvCache::new("past", length);
    let new = Tensor::input("x", DType::F32, dims!["new", "batch", width]);
    let y = blocks.iter().fold(new, |x, block| block.forward_cached(&x, &Mask::causal(), &mut cache));
    for config in &*CONFIGS {
        let kernel = config.vm.compile(&[&[y.named("y")], cache.updates()].concat())?;
        assert_eq!(kernel.program().signature().iter().filter(|parameter| parameter.role() == Role::InOut).count(), 4);
        let mut buffers = cache.buffers(batch)?;
        // What lies beyond the filled part must not matter.
        buffers.iter_mut().for_each(|(_, array)| array.as_mut_slice().unwrap().fill(f32::NAN));
        let mut step = |past: i64, values: &[f32]| {
            let x = Arg::shaped(values, [values.len() / (batch * width), batch, width]);
            let mut args = vec![Arg::named("x", x), Arg::named("past", past)];
            args.extend(buffers.iter_mut().map(|(name, array)| Arg::named(name, array)));
            kernel.run(args)
        };
        // One kernel takes a prompt, single positions, a block, and a step back.
        for (past, count) in [(0, 7), (7, 1), (8, 1), (9, 11), (20, 1), (3, 2)] {
            let part = past * batch * width..(past + count) * batch * width;
            let outputs = step(past as i64, &x.as_slice()?[part.clone()])?;
            assert_close(&config.name, &outputs["y"], &[count, batch, width], &wanted[part]);
        }
        let two = &x.as_slice()?[..2 * batch * width];
        assert_fails(step(20, two), "do not fit in a cache of 21");
        assert!(step(-1, two).is_err());
    }
    Ok(())
}
