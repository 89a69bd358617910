//! Seeding, saving and finding weights.

use crate::{assert_fails, numbers};
use lanevm::nn::{Init, LayerNorm, Linear, Lstm, TransformerBlock, Weights};
use lanevm::{Array, DType, Result};

#[test]
fn seeded_values_depend_on_the_seed_and_the_name_alone() -> Result<()> {
    let last = |seed, scopes: &[&str]| {
        let weights = Weights::seeded(seed);
        scopes.iter().for_each(|scope| drop(Linear::new(&weights.scope(scope), 3, 3).unwrap()));
        numbers(&weights.scope(scopes[scopes.len() - 1]).array("weight").unwrap())
    };
    assert_eq!(last(1, &["a"]), last(1, &["b", "a"]));
    assert_ne!(last(1, &["a"]), last(1, &["b"]));
    assert_ne!(last(1, &["a"]), last(2, &["a"]));

    let weights = Weights::seeded(0);
    for (name, init, variance) in [("u", Init::Uniform(1.0, 5.0), 4.0 / 3.0), ("n", Init::Normal(3.0, 2.0), 4.0)] {
        let _ = weights.get(name, [40_001], init)?;
        let values = numbers(&weights.array(name)?);
        let moment = |power| values.iter().map(|value| (value - 3.0).powi(power)).sum::<f64>() / values.len() as f64;
        assert!(moment(1).abs() < 0.04 && (moment(2) / variance - 1.0).abs() < 0.03, "{init:?}");
    }
    Ok(())
}

#[test]
fn a_saved_scope_loads_as_the_same_model() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let (path, block) = (folder.path().join("block.safetensors"), TransformerBlock::builder(4, 2).feedforward(6));
    let seeded = Weights::seeded(3).scope("block");
    block.build(&seeded)?;
    seeded.save(&path)?;
    let loaded = Weights::load(&path)?;
    block.build(&loaded)?;
    assert_eq!((loaded.names().len(), loaded.names()), (12, seeded.names()));
    for name in loaded.names() {
        assert_eq!(loaded.array(&name)?.as_bytes(), seeded.array(&name)?.as_bytes(), "{name}");
    }
    Ok(())
}

#[test]
fn errors_name_the_weight() -> Result<()> {
    let arrays = [("net.fc.weight", DType::F32), ("net.codes.weight", DType::I8)];
    let weights = Weights::from_iter(arrays.map(|(name, dtype)| (name, Array::zeros(dtype, [3, 2]).unwrap())));
    let layer = |scope, inputs| Linear::new(&weights.scope(scope), inputs, 3);
    assert_fails(layer("net.fc", 2), "the weight `net.fc.bias` is missing");
    assert_fails(layer("fc", 2), "the weight `fc.weight` is missing; there is one named `net.fc.weight`");
    assert_fails(layer("net.fc", 4), "the weight `net.fc.weight` has the shape [3, 2], but [3, 4] is needed");
    assert_fails(layer("net.codes", 2), "the weight `net.codes.weight` holds i8, but floats are needed");
    assert_fails(Linear::new(&Weights::seeded(0), usize::MAX, 2), "the weight `weight`: an array of");
    Ok(())
}

#[test]
fn a_layer_refuses_a_weight_that_its_options_would_drop() -> Result<()> {
    let seeded = Weights::seeded(0);
    Linear::new(&seeded.scope("fc"), 2, 2)?;
    LayerNorm::builder([2]).build(&seeded.scope("norm"))?;
    Lstm::builder(2, 2).layers(2).bidirectional(true).build(&seeded.scope("rnn"))?;
    let given = Weights::from_iter(seeded.names().iter().map(|name| (name.clone(), seeded.array(name).unwrap())));

    assert_fails(Linear::builder(2, 2).bias(false).build(&given.scope("fc")), "`fc.bias` is given, but the options");
    assert_fails(LayerNorm::builder([2]).affine(false).build(&given.scope("norm")), "`norm.weight` is given");
    let lstm = |layers, both| Lstm::builder(2, 2).layers(layers).bidirectional(both).build(&given.scope("rnn"));
    assert_fails(lstm(1, true), "`rnn.weight_ih_l1` is given");
    assert_fails(lstm(2, false), "`rnn.weight_ih_l0_reverse` is given");
    lstm(2, true).map(drop)
}
