//! A trainer in a `.safetensors` file: the weights under their own names, the optimizer's arrays, and metadata.

use super::Trainer;
use crate::data::Array;
use crate::error::Result;
use crate::files::{self, Reader};
use crate::nn::Values;
use crate::nn::checkpoint::{FORMAT, VERSION, field, is_checkpoint, refusal};
use std::path::Path;

impl Trainer {
    /// Writes a checkpoint, as a `.safetensors` file: every weight of the store, the optimizer's state, the number of
    /// steps, the learning rate and the seed. Whatever happens meanwhile, the file is either wholly old or wholly new.
    ///
    /// # Errors
    /// As [`files::save`].
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let store = self.weights.lock();
        let weights = store.iter().filter_map(|(name, weight)| match &weight.values {
            Values::Variable(array) => Some((name, array)),
            Values::Constant(_) => None,
        });
        let arrays: Vec<(&str, &Array)> = weights.chain(&self.states).map(|(name, array)| (&**name, array)).collect();
        let metadata = [
            (FORMAT, VERSION.to_string()),
            ("optimizer", self.optimizer.into()),
            ("steps", self.steps.to_string()),
            ("learning_rate", self.learning_rate.to_string()),
            ("seed", self.seed.to_string()),
        ];
        metadata
            .into_iter()
            .fold(files::Options::new(), |options, (key, text)| options.metadata(key, text))
            .save(path, &arrays)
    }

    /// Goes on from a checkpoint of a trainer that was built as this one was. With the same batches, the steps that follow
    /// give the bits of a run that never stopped.
    ///
    /// # Errors
    /// If the file is no checkpoint, or is of another optimizer or other weights. Nothing has changed then.
    pub fn restore(&mut self, path: impl AsRef<Path>) -> Result<()> {
        let (mut reader, path) = (Reader::open(&path)?, path.as_ref());
        if !is_checkpoint(&reader, path)? {
            return Err(refusal(path, "it is no checkpoint; `Weights::load` reads plain weights".into()));
        }
        let optimizer: String = field(&reader, path, "optimizer")?;
        if optimizer != self.optimizer {
            return Err(refusal(path, format!("its optimizer is {optimizer}, not {}", self.optimizer)));
        }
        let (steps, seed) = (field(&reader, path, "steps")?, field(&reader, path, "seed")?);
        let learning_rate = field(&reader, path, "learning_rate")?;
        if !(0.0..f64::INFINITY).contains(&learning_rate) {
            return Err(refusal(path, format!("its learning rate is {learning_rate}")));
        }

        let mut store = self.weights.lock();
        if let Some(name) =
            reader.names().iter().find(|&name| !store.contains_key(name) && !self.states.contains_key(name))
        {
            return Err(refusal(path, format!("it has `{name}`, which this trainer does not")));
        }
        let weights = store.iter_mut().filter_map(|(name, weight)| match &mut weight.values {
            Values::Variable(array) => Some((name, array)),
            Values::Constant(_) => None,
        });
        let mut pairs = Vec::new();
        for (name, own) in weights.chain(&mut self.states) {
            if !reader.names().contains(name) {
                return Err(refusal(path, format!("it lacks `{name}`")));
            }
            let saved = reader.read(name)?;
            if (saved.dtype(), saved.shape()) != (own.dtype(), own.shape()) {
                let [saved, own] = [&saved, &*own].map(|array| format!("{}{:?}", array.dtype(), array.shape()));
                return Err(refusal(path, format!("its `{name}` is {saved}, not {own}")));
            }
            pairs.push((own, saved));
        }
        pairs.into_iter().for_each(|(own, saved)| *own = saved);
        (self.steps, self.seed, self.learning_rate) = (steps, seed, learning_rate);
        Ok(())
    }
}
