//! A checkpoint resumes a run exactly, opens in later releases, and survives a kill.

use crate::assert_fails;
use crate::training::{FIXTURE, bits, classifier, step};
use lanevm::nn::Weights;
use lanevm::train::{Adam, AdamW, RmsProp, Sgd, Trainer, TrainerBuilder};
use lanevm::{Array, DType, Result, Vm, files};
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

/// Written after five steps of [`options`]. Those beside it have other optimizers. None is ever made again.
const VERSION_1: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/nn/fixtures/checkpoint1.safetensors");

fn options() -> TrainerBuilder {
    Trainer::builder(Adam::default().learning_rate(0.01)).seed(3)
}

#[test]
fn a_resumed_run_has_the_bits_of_an_unbroken_one() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let (path, (mut unbroken, weights)) = (folder.path().join("run.safetensors"), classifier(&options(), 0.3)?);
    (0..5).try_for_each(|_| step(&mut unbroken).map(drop))?;
    unbroken.set_learning_rate(0.01 / 3.0)?;
    unbroken.save(&path)?;
    assert_eq!(bits(&Weights::load(&path)?), bits(&weights));

    let (mut resumed, restored) = classifier(&options().seed(4), 0.3)?;
    resumed.restore(&path)?;
    for _ in 0..5 {
        assert_eq!(step(&mut resumed)?, step(&mut unbroken)?);
    }
    assert_eq!(bits(&restored), bits(&weights));
    Ok(())
}

#[test]
fn version_1_opens_whole() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("again.safetensors");
    for (suffix, options, arrays) in [
        ("", options(), 17),
        ("_sgd", Trainer::builder(Sgd::default().momentum(0.9)), 12),
        ("_adamw", Trainer::builder(AdamW::default().amsgrad(true)), 22),
        ("_rmsprop", Trainer::builder(RmsProp::default().centered(true).momentum(0.5)), 22),
    ] {
        let frozen = VERSION_1.replace("checkpoint1", &format!("checkpoint1{suffix}"));
        let (mut trainer, _) = classifier(&options.seed(0), 0.3)?;
        trainer.restore(&frozen)?;
        assert_eq!((trainer.steps(), trainer.learning_rate()), (5, 0.01 / 3.0));
        trainer.save(&path)?;
        let (mut old, mut new) = (files::Reader::open(&frozen)?, files::Reader::open(&path)?);
        assert_eq!((old.names().len(), &*new.metadata()["seed"]), (arrays, "3"));
        for name in old.names().to_vec() {
            assert_eq!(old.read(&name)?.as_bytes(), new.read(&name)?.as_bytes(), "{name}");
        }
    }
    Ok(())
}

#[test]
fn a_file_that_does_not_fit_is_refused_and_changes_nothing() -> Result<()> {
    type Edit = fn(&mut Vec<(String, Array)>, &mut std::collections::BTreeMap<String, String>);
    let edits: [(Edit, &str); 7] = [
        (|_, texts| _ = texts.insert("lanevm.checkpoint".into(), "2".into()), "of version 2"),
        (|_, texts| texts.clear(), "it is no checkpoint"),
        (|_, texts| _ = texts.insert("optimizer".into(), "Sgd".into()), "its optimizer is Sgd, not Adam"),
        (|_, texts| _ = texts.insert("steps".into(), "-1".into()), "its `steps` is missing or damaged"),
        (
            |arrays, _| arrays.retain(|own| own.0 != "optimizer.norm.bias.exp_avg"),
            "it lacks `optimizer.norm.bias.exp_avg`",
        ),
        (|arrays, _| arrays.push(("tail".into(), arrays[0].1.clone())), "it has `tail`"),
        (|arrays, _| arrays.last_mut().unwrap().1 = Array::zeros(DType::F32, [2]).unwrap(), "is f32[2], not f32[3]"),
    ];
    let folder = tempfile::tempdir().unwrap();
    let (path, (mut trainer, weights)) = (folder.path().join("edited.safetensors"), classifier(&options(), 0.0)?);
    for (edit, cause) in edits {
        let mut reader = files::Reader::open(VERSION_1)?;
        let arrays = reader.names().to_vec().into_iter().map(|name| reader.read(&name).map(|array| (name, array)));
        let (mut arrays, mut texts) = (arrays.collect::<Result<Vec<_>>>()?, reader.metadata());
        edit(&mut arrays, &mut texts);
        let arrays: Vec<_> = arrays.iter().map(|(name, array)| (&**name, array)).collect();
        texts
            .iter()
            .fold(files::Options::new(), |options, (key, text)| options.metadata(key, text))
            .save(&path, &arrays)?;
        assert_fails(trainer.restore(&path), cause);
        assert_eq!((trainer.steps(), bits(&weights)), (0, bits(&FIXTURE.scope("first"))));
    }
    Ok(())
}

/// The test runs itself as a process that saves without end, and kills that while a new file is half written.
#[test]
fn a_kill_while_saving_leaves_the_earlier_checkpoint_whole() -> Result<()> {
    const VICTIM: &str = "LANEVM_TEST_SAVES_TO";
    let weights = Weights::seeded(0).trainable()?;
    let loss = weights.get("x", [1 << 21], lanevm::nn::Init::Constant(0.0))?.sum(..);
    let mut trainer = Trainer::builder(Sgd::default().learning_rate(1.0)).build(&Vm::new(), &weights, &loss)?;
    while let Ok(path) = std::env::var(VICTIM) {
        trainer.step(())?;
        trainer.save(&path)?;
        eprintln!("saved");
    }
    let interrupted = (0..50).any(|_| {
        let folder = tempfile::tempdir().unwrap();
        let (path, files) = (folder.path().join("run.safetensors"), || folder.path().read_dir().unwrap().count());
        let mut command = Command::new(std::env::current_exe().unwrap());
        command
            .args(["a_kill_while_saving", "--nocapture"])
            .env(VICTIM, &path)
            .stdout(Stdio::null())
            .stderr(Stdio::piped());
        let mut victim = command.spawn().unwrap();
        let mut lines = BufReader::new(victim.stderr.take().unwrap()).lines();
        assert_eq!(lines.next().unwrap().unwrap(), "saved");
        while files() < 2 && victim.try_wait().unwrap().is_none() {}
        victim.kill().and_then(|()| victim.wait()).unwrap();

        trainer.restore(&path).unwrap();
        let values = weights.array("x").unwrap();
        assert!(values.as_slice::<f32>().unwrap().iter().all(|&value| value == -(trainer.steps() as f32)));
        files() == 2
    });
    assert!(interrupted, "no kill came during a save");
    Ok(())
}
