//! A benchmark of layers or of a model: one warm forward pass over seeded weights, which peers get by name.

use crate::case::{Case, Runner, Subject, Task, Work, repeat};
use crate::data::{Data, Fill, Kind, Slot, Tolerance};
use anyhow::{Context, Result, ensure};
use lanevm::nn::{KvCache, Weights};
use lanevm::{Arg, Array, DType, Dim, Kernel, Tensor, VmBuilder};
use std::rc::Rc;
use std::time::{Duration, Instant};

/// Rounding errors grow with a network's depth, and peers fold norms and choose algorithms in their own ways.
const TOLERANCE: Tolerance = Tolerance { relative: 1e-3, outliers: 0.0 };

/// The argument that says how much of the cache is filled.
const PAST: &str = "past";

/// Describes the result, from the inputs in their order.
type Forward = dyn Fn(&Weights, &[Tensor], &mut KvCache) -> lanevm::Result<Tensor>;

#[derive(Clone)]
pub struct Network {
    name: String,
    peer_kernel: Option<&'static str>,
    forward: Rc<Forward>,
    inputs: Vec<Slot>,
    /// The positions that the cache holds before each operation.
    past: usize,
    flops: Option<u64>,
    on_request: bool,
}

impl Network {
    /// `kernel` is the name under which peers know it.
    pub fn new(
        kernel: &'static str,
        size: &str,
        forward: impl Fn(&Weights, &[Tensor]) -> lanevm::Result<Tensor> + 'static,
    ) -> Network {
        Network::decoder(kernel, size, 0, move |weights, inputs, _| forward(weights, inputs))
    }

    /// A network that adds one position to a cache of `past` random ones.
    pub fn decoder(
        kernel: &'static str,
        size: &str,
        past: usize,
        forward: impl Fn(&Weights, &[Tensor], &mut KvCache) -> lanevm::Result<Tensor> + 'static,
    ) -> Network {
        let (name, forward) = (format!("{kernel}/{size}"), Rc::new(forward));
        Network { name, peer_kernel: Some(kernel), forward, inputs: Vec::new(), past, flops: None, on_request: false }
    }

    /// Adds an input of `f32` between -1 and 1.
    pub fn floats(mut self, name: &str, shape: &[usize]) -> Network {
        self.inputs.push(Slot::new(name, Kind::Float32, shape, Fill::Uniform(-1.0, 1.0)));
        self
    }

    /// Adds an input of `i64` below `count`.
    pub fn indices(mut self, name: &str, shape: &[usize], count: usize) -> Network {
        self.inputs.push(Slot::new(name, Kind::Int64, shape, Fill::Uniform(0.0, count as f64)));
        self
    }

    pub fn flops(self, flops: usize) -> Network {
        Network { flops: Some(flops as u64), ..self }
    }

    pub fn on_request(self) -> Network {
        Network { on_request: true, ..self }
    }

    pub fn without_peers(self) -> Network {
        Network { peer_kernel: None, ..self }
    }

    fn instantiate(&self, settings: VmBuilder) -> Result<Box<dyn Subject>> {
        let inputs: Vec<Tensor> = self.inputs.iter().map(input).collect();
        let (vm, weights, mut cache) = (settings.build()?, Weights::seeded(0), KvCache::new(PAST, self.past + 1));
        let result = (self.forward)(&weights, &inputs, &mut cache)?;
        let start = Instant::now();
        let kernel = vm.compile(&[&[result.named("out")], cache.updates()].concat())?;
        let compile_time = start.elapsed();

        let shape: Option<Vec<usize>> = result.shape().and_then(|shape| shape.iter().map(Dim::size).collect());
        let out = Slot::new("out", Kind::Float32, &shape.context("the result has no fixed shape")?, Fill::Unwritten);
        let data = Data::generate(&[&self.inputs[..], &[out]].concat())?;
        let (mut buffers, mut random) = (cache.buffers(1)?, fastrand::Rng::with_seed(0));
        for (_, buffer) in &mut buffers {
            buffer.as_mut_slice()?.fill_with(|| 2.0 * random.f32() - 1.0);
        }
        let network = self.clone();
        Ok(Box::new(Instance {
            network,
            kernel,
            compile_time,
            weights,
            data,
            buffers,
            expected: Vec::new(),
            shared: None,
        }))
    }
}

impl From<Network> for Case {
    fn from(network: Network) -> Case {
        let (work, on_request) = (Work { flops: network.flops, ..Work::default() }, network.on_request);
        Case { work, on_request, ..Case::new(network.name.clone(), move |settings| network.instantiate(settings)) }
    }
}

struct Instance {
    network: Network,
    kernel: Kernel,
    compile_time: Duration,
    weights: Weights,
    data: Data,
    buffers: Vec<(String, Array)>,
    /// Our own first result.
    expected: Vec<u8>,
    /// What peers get, once one has asked.
    shared: Option<Data>,
}

pub fn input(slot: &Slot) -> Tensor {
    Tensor::input(&slot.name, if slot.dtype == Kind::Int64 { DType::I64 } else { DType::F32 }, &slot.shape)
}

/// A copy of each weight.
pub fn arrays(weights: &Weights) -> lanevm::Result<Vec<(String, Array)>> {
    weights.names().into_iter().map(|name| weights.array(&name).map(|array| (name, array))).collect()
}

/// What peers get: the inputs of `data`, then `arrays`, and then its output.
pub fn share(data: &mut Data, arrays: &[(String, Array)]) -> Result<Data> {
    let mut slots = data.slots().to_vec();
    let slot = |(name, array): &(String, Array)| Slot::new(name, Kind::Float32, array.shape(), Fill::Unwritten);
    let inputs = slots.len() - 1;
    slots.splice(inputs..inputs, arrays.iter().map(slot));

    let (mut shared, own) = (Data::allocate(slots)?, data.arrays());
    let sources = own[..inputs].iter().map(|bytes| &**bytes).chain(arrays.iter().map(|array| array.1.as_bytes()));
    shared.arrays().into_iter().zip(sources).for_each(|(copy, source)| copy.copy_from_slice(source));
    shared.reset_output();
    Ok(shared)
}

impl Subject for Instance {
    fn runner(&mut self) -> Runner<'_> {
        let names = self.network.inputs.iter().map(|slot| slot.name.as_str()).chain(["out"]);
        let mut args: Vec<Arg> = names.zip(self.data.views().into_args()).map(Arg::from).collect();
        args.extend((!self.buffers.is_empty()).then(|| Arg::named(PAST, self.network.past)));
        args.extend(self.buffers.iter_mut().map(|(name, buffer)| Arg::named(name, buffer)));
        let kernel = &self.kernel;
        repeat(move || kernel.run(&mut args))
    }

    /// No Rust loop knows the answer: that is for the peers to judge.
    fn check(&mut self) -> Result<()> {
        self.expected = self.data.output().to_vec();
        let values = self.data.views().into_output::<f32>();
        let odd = values.iter().position(|value| !value.is_normal() && *value != 0.0);
        ensure!(odd.is_none(), "wrong result: element {} is {}", odd.unwrap_or(0), values[odd.unwrap_or(0)]);
        ensure!(values.iter().any(|value| *value != values[0]), "wrong result: every element is {}", values[0]);
        Ok(())
    }

    fn compiled(&self) -> Option<(Duration, String)> {
        Some((self.compile_time, self.kernel.engine().to_string()))
    }

    fn task(&mut self) -> Result<Option<Task<'_>>> {
        let Some(kernel) = self.network.peer_kernel else { return Ok(None) };
        let shared = share(&mut self.data, &[self.buffers.clone(), arrays(&self.weights)?].concat())?;
        Ok(Some(Task { kernel, data: self.shared.insert(shared), expected: &self.expected, tolerance: TOLERANCE }))
    }
}
