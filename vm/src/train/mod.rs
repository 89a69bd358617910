//! Training: optimizers with PyTorch's formulas and defaults, and a whole step as one kernel.
//!
//! ```
//! use lanevm::nn::{Linear, Reduction, Weights, mse_loss};
//! use lanevm::train::{Sgd, Trainer};
//! use lanevm::{Arg, DType, Tensor, Vm, dims};
//!
//! let weights = Weights::seeded(0).trainable()?;
//! let [x, y] = ["x", "y"].map(|name| Tensor::input(name, DType::F32, dims!["batch", 1]));
//! let loss = mse_loss(&Linear::new(&weights, 1, 1)?.forward(&x), &y, Reduction::Mean);
//! let mut trainer = Trainer::builder(Sgd::default().learning_rate(0.1)).build(&Vm::new(), &weights, &loss)?;
//!
//! let (xs, ys) = ([0.0_f32, 1.0, 2.0], [1.0_f32, 3.0, 5.0]);
//! while trainer.step([Arg::shaped(&xs, [3, 1]), Arg::shaped(&ys, [3, 1])])? > 1e-8 {}
//! assert!((weights.array("weight")?.as_slice::<f32>()?[0] - 2.0).abs() < 1e-3);
//! # Ok::<(), lanevm::Error>(())
//! ```

mod builder;
#[cfg(feature = "safetensors")]
mod checkpoint;
mod optimizer;
mod trainer;

pub use builder::TrainerBuilder;
pub use optimizer::{Adam, AdamW, Optimizer, RmsProp, Sgd};
pub use trainer::Trainer;

/// The names of a step's own arguments start with this.
const OWN: &str = "trainer.";

const RATE: &str = "trainer.learning_rate";
/// The number of the step, from 1, as an `f64`.
const STEP: &str = "trainer.step";
const LOSS: &str = "trainer.loss";
