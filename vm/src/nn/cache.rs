//! The keys and values of the positions that a model has already seen.

use super::Mask;
use super::input::check;
use crate::data::Array;
use crate::error::Result;
use lanevm_graph::nn::{leading, overwrite};
use lanevm_graph::{Dim, Tensor};
use lanevm_isa::DType;

/// Describes the buffers in which a model's attention layers keep their keys and values between launches.
///
/// Each layer that uses the cache adds two `.inout` arguments of fixed capacity to the kernel, and all share one `i64`
/// argument that says how many positions are filled. A launch writes only its new positions, so a growing sequence is
/// neither copied nor recompiled. To start again, or to go back, pass a smaller number.
///
/// ```
/// use lanevm::nn::{KvCache, Mask, MultiheadAttention, Weights};
/// use lanevm::{Arg, DType, Tensor, Vm, dims};
///
/// let layer = MultiheadAttention::builder(8, 2).batch_first(true).build(&Weights::seeded(0))?;
/// let x = Tensor::input("x", DType::F32, dims![1, "new", 8]);
/// let mut cache = KvCache::new("past", 64);
/// let y = layer.forward_cached(&x, &Mask::causal(), &mut cache).named("y");
/// let kernel = Vm::new().compile(&[&[y], cache.updates()].concat())?;
///
/// let mut buffers = cache.buffers(1)?;
/// for past in 0..3_i64 {
///     let mut args = vec![Arg::named("x", Arg::shaped(&[0.5_f32; 8], [1, 1, 8])), Arg::named("past", past)];
///     args.extend(buffers.iter_mut().map(|(name, array)| Arg::named(name, array)));
///     assert_eq!(kernel.run(args)?["y"].shape(), [1, 1, 8]);
/// }
/// # Ok::<(), lanevm::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct KvCache {
    name: String,
    capacity: usize,
    buffers: Vec<(String, DType, Vec<Dim>)>,
    updates: Vec<Tensor>,
}

impl KvCache {
    /// A cache for up to `capacity` positions. The number that are filled is the kernel's argument `name`, and the
    /// buffers are `{name}_keys0`, `{name}_values0` and so on. A launch that would overfill them fails.
    pub fn new(name: &str, capacity: usize) -> KvCache {
        KvCache { name: name.into(), capacity, buffers: Vec::new(), updates: Vec::new() }
    }

    /// The number of positions before those of this launch.
    pub fn past(&self) -> Dim {
        self.name.as_str().into()
    }

    /// As [`attention`](super::attention()), over the keys and values that a new pair of buffers holds and then these,
    /// which join them. An array in `mask` covers both.
    pub fn attention(
        &mut self,
        queries: &Tensor,
        keys: &Tensor,
        values: &Tensor,
        mask: &Mask,
        scale: Option<f64>,
    ) -> Tensor {
        let layer = self.buffers.len() / 2;
        let (keys, values) =
            (self.append(&format!("keys{layer}"), keys), self.append(&format!("values{layer}"), values));
        mask.attend([queries, &keys, &values], self.past(), scale, None)
    }

    /// Adds a buffer that takes in `new`, and gives its filled part.
    fn append(&mut self, suffix: &str, new: &Tensor) -> Tensor {
        let (mut shape, dtype) = match (check("KvCache", new, 2..=usize::MAX, None), new.dtype()) {
            (Ok(shape), Some(dtype)) => (shape.to_vec(), dtype),
            (checked, _) => return checked.err().unwrap_or_else(|| new.clone()),
        };
        let (name, axis) = (format!("{}_{suffix}", self.name), shape.len() - 2);
        let count = std::mem::replace(&mut shape[axis], self.capacity.into());
        let buffer = Tensor::input(&name, dtype, &shape);
        let message = format!("`{}` and the new positions do not fit in a cache of {}", self.name, self.capacity);
        let updated = overwrite(&buffer, -2, &self.past(), new, &message);
        self.updates.push(updated.updates(&buffer));
        self.buffers.push((name, dtype, shape));
        leading(&updated, -2, &(self.past() + count))
    }

    /// The results that write the buffers. Compile them together with the model's own.
    pub fn updates(&self) -> &[Tensor] {
        &self.updates
    }

    /// New buffers for one run over a sequence, each with the name of its argument. An axis whose length is not fixed
    /// gets the length `batch`.
    ///
    /// # Errors
    /// If the system cannot allocate them.
    pub fn buffers(&self, batch: usize) -> Result<Vec<(String, Array)>> {
        let zeros = |(name, dtype, shape): &(String, DType, Vec<Dim>)| {
            let shape: Vec<usize> = shape.iter().map(|dim| dim.size().unwrap_or(batch)).collect();
            Ok((name.clone(), Array::zeros(*dtype, shape)?))
        };
        self.buffers.iter().map(zeros).collect()
    }
}
