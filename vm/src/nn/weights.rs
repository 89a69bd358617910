//! The named weights of a model.

use super::store::{SEED, Store, Weight};
use super::{Init, init};
use crate::data::Array;
use crate::error::{Error, ErrorKind, Result, fail};
use lanevm_graph::Tensor;
use lanevm_isa::DType;
use parking_lot::MutexGuard;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

/// The weights of a model by name, as in a PyTorch `state_dict`, seen from one scope.
///
/// Clones and scopes share one store, which holds each weight once. A weight is a constant of the graph, and keeps its
/// own type: layers convert it to their input's where they use it.
///
/// ```
/// use lanevm::nn::{Init, Linear, Weights};
///
/// let weights = Weights::seeded(0);
/// let first = weights.scope("layers").scope(0);
/// // The first request for a seeded weight decides its values, so this overrides the layer's default.
/// let _ = first.get("bias", [8], Init::Constant(0.0))?;
/// Linear::new(&first, 4, 8)?;
/// assert_eq!(weights.array("layers.0.bias")?.as_slice::<f32>()?, [0.0; 8]);
///
/// let error = Linear::new(&first, 5, 8).unwrap_err();
/// assert_eq!(error.to_string(), "the weight `layers.0.weight` has the shape [8, 4], but [8, 5] is needed");
/// # Ok::<(), lanevm::Error>(())
/// ```
#[derive(Clone)]
pub struct Weights {
    store: Arc<Store>,
    /// Empty, or ends with a dot.
    prefix: Arc<str>,
}

impl Weights {
    fn new(store: Store) -> Weights {
        Weights { store: Arc::new(store), prefix: "".into() }
    }

    /// A store that makes each weight, in `f32`, when it is first asked for. The values depend on the seed and the
    /// weight's full name, and not on the order of the requests or on the machine.
    pub fn seeded(seed: u64) -> Weights {
        Weights::new(Store::new(Some(seed), false))
    }

    /// Reads all arrays of a `.safetensors` or `.npz` file. Of a [checkpoint](crate::train::Trainer::save), it reads
    /// the weights alone.
    ///
    /// # Errors
    /// As [`Reader::open`](crate::files::Reader::open) and [`Reader::read`](crate::files::Reader::read).
    #[cfg(feature = "safetensors")]
    pub fn load(path: impl AsRef<std::path::Path>) -> Result<Weights> {
        let mut reader = crate::files::Reader::open(&path)?;
        let names = super::checkpoint::weight_names(&reader, path.as_ref())?;
        names.into_iter().map(|name| reader.read(&name).map(|array| (name, array))).collect()
    }

    /// Writes the weights of this scope, under their [`names`](Self::names), as a `.safetensors` or `.npz` file.
    ///
    /// # Errors
    /// As [`files::save`](crate::files::save).
    #[cfg(feature = "safetensors")]
    pub fn save(&self, path: impl AsRef<std::path::Path>) -> Result<()> {
        let names = self.names();
        let arrays = names.iter().map(|name| self.array(name)).collect::<Result<Vec<Array>>>()?;
        crate::files::save(path, &names.iter().map(String::as_str).zip(&arrays).collect::<Vec<_>>())
    }

    /// A copy of this scope's weights that a [`Trainer`](crate::train::Trainer) can change. Half floats become `f32`.
    ///
    /// Each is an input of the graph under its full name, which the trainer supplies. Layers that are built from them are
    /// in training mode: `Dropout` drops, and `BatchNorm` takes its statistics from the batch.
    ///
    /// # Errors
    /// If there is no memory for the copy.
    pub fn trainable(&self) -> Result<Weights> {
        self.copy(true)
    }

    /// A copy of this scope's weights as they are now, as constants. Layers that are built from it are for inference.
    ///
    /// # Errors
    /// If there is no memory for the copy.
    pub fn frozen(&self) -> Result<Weights> {
        self.copy(false)
    }

    fn copy(&self, trainable: bool) -> Result<Weights> {
        let mut store = Store::new(self.store.seed, trainable);
        for (name, weight) in self.lock().iter().filter(|(name, _)| self.holds(name)) {
            let weight = store.weight(name, weight.array()?)?;
            store.weights.get_mut().insert(name.clone(), weight);
        }
        Ok(Weights { store: Arc::new(store), prefix: self.prefix.clone() })
    }

    /// Whether these are [trainable](Self::trainable), so that a layer of your own is in training mode.
    pub fn is_trainable(&self) -> bool {
        self.store.trainable
    }

    /// A seed for [`Tensor::uniform`] or [`Tensor::normal`], which is another at each call. If the weights are trainable,
    /// it is also another in each step of training.
    pub fn random_seed(&self) -> Tensor {
        let mut draws = self.store.draws.lock();
        let count = draws.entry(self.prefix.to_string()).or_default();
        let key = Tensor::from(init::key(std::mem::replace(count, *count + 1), &self.prefix)).astype(DType::U64);
        if self.store.trainable { Tensor::scalar_input(SEED, DType::U64) ^ key } else { key }
    }

    /// The weights whose names start with `name` and a dot, seen without that prefix.
    #[must_use]
    pub fn scope(&self, name: impl fmt::Display) -> Weights {
        Weights { store: self.store.clone(), prefix: format!("{}{name}.", self.prefix).into() }
    }

    /// The names of the weights that this scope holds, in alphabetical order.
    pub fn names(&self) -> Vec<String> {
        self.store.weights.lock().keys().filter_map(|name| name.strip_prefix(&*self.prefix)).map(Into::into).collect()
    }

    /// A weight as a tensor, which is the same node of the graph each time. Only a seeded store uses `init`.
    ///
    /// # Errors
    /// If the weight is missing, has another shape, is not of a float type, or is too large for memory.
    pub fn get(&self, name: &str, shape: impl AsRef<[usize]>, init: Init) -> Result<Tensor> {
        let (name, shape) = (format!("{}{name}", self.prefix), shape.as_ref());
        let mut weights = self.store.weights.lock();
        if let Some(seed) = self.store.seed.filter(|_| !weights.contains_key(&name)) {
            let array = init.array(seed, &name, shape);
            let array = array.map_err(|error| Error::new(error.kind(), format!("the weight `{name}`: {error}")))?;
            weights.insert(name.clone(), self.store.weight(&name, array)?);
        }
        let weight = find(&weights, &name)?;
        if weight.shape != shape {
            fail!(Shape, "the weight `{name}` has the shape {:?}, but {shape:?} is needed", weight.shape);
        } else if !weight.dtype.is_float() {
            fail!(Type, "the weight `{name}` holds {}, but floats are needed", weight.dtype);
        }
        Ok(weight.tensor.clone())
    }

    /// A copy of a weight's values.
    ///
    /// # Errors
    /// If it is missing.
    pub fn array(&self, name: &str) -> Result<Array> {
        find(&self.lock(), &format!("{}{name}", self.prefix))?.array()
    }

    /// The weights of all scopes, by their full names.
    pub(crate) fn lock(&self) -> MutexGuard<'_, BTreeMap<String, Weight>> {
        self.store.weights.lock()
    }

    /// Whether the weight of this full name is in the scope.
    pub(crate) fn holds(&self, name: &str) -> bool {
        name.starts_with(&*self.prefix)
    }

    /// As [`get`](Self::get), if the layer's options call for the weight, and else [`forbid`](Self::forbid).
    pub(super) fn get_if(&self, wanted: bool, name: &str, shape: &[usize], init: Init) -> Result<Option<Tensor>> {
        if wanted { self.get(name, shape, init).map(Some) } else { self.forbid(name).map(|()| None) }
    }

    /// Refuses a given weight that the layer's options leave out, since the layer would not compute what was trained.
    pub(super) fn forbid(&self, name: &str) -> Result<()> {
        let name = format!("{}{name}", self.prefix);
        if self.store.seed.is_none() && self.lock().contains_key(&name) {
            fail!(Argument, "the weight `{name}` is given, but the options of its layer leave it out");
        }
        Ok(())
    }

    /// What messages call the layer of this kind that is built from this scope.
    pub(super) fn label(&self, kind: &str) -> Arc<str> {
        self.prefix.strip_suffix('.').map_or_else(|| kind.into(), |scope| format!("{kind} `{scope}`").into())
    }
}

fn find<'a>(weights: &'a BTreeMap<String, Weight>, name: &str) -> Result<&'a Weight> {
    weights.get(name).ok_or_else(|| {
        // Files often have a scope more or less than the model that reads them.
        let ends = |long: &str, short: &str| long.strip_suffix(short).is_some_and(|rest| rest.ends_with('.'));
        let near = weights.keys().find(|own| ends(own, name) || ends(name, own));
        let hint = near.map(|own| format!("; there is one named `{own}`")).unwrap_or_default();
        Error::new(ErrorKind::Argument, format!("the weight `{name}` is missing{hint}"))
    })
}

/// A store of these arrays, and no others. Of two with one name, the later is kept.
impl<Name: Into<String>> FromIterator<(Name, Array)> for Weights {
    fn from_iter<I: IntoIterator<Item = (Name, Array)>>(arrays: I) -> Weights {
        let weights = arrays.into_iter().map(|(name, array)| (name.into(), Weight::constant(&array)));
        Weights::new(Store { weights: weights.collect::<BTreeMap<_, _>>().into(), ..Store::new(None, false) })
    }
}

impl fmt::Debug for Weights {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Weights").field("scope", &self.prefix).field("len", &self.names().len()).finish()
    }
}
