//! The formulas by which a gradient changes a weight.

use crate::error::{Result, fail};
use crate::nn::options;
use lanevm_graph::Tensor;
use lanevm_isa::DType;

/// Stochastic gradient descent, with or without momentum.
#[derive(Clone, Debug)]
#[must_use]
#[doc(alias = "SGD")]
pub struct Sgd {
    learning_rate: f64,
    momentum: f64,
    dampening: f64,
    weight_decay: f64,
    nesterov: bool,
}

impl Default for Sgd {
    fn default() -> Sgd {
        Sgd { learning_rate: 1e-3, momentum: 0.0, dampening: 0.0, weight_decay: 0.0, nesterov: false }
    }
}

impl Sgd {
    options! {
        /// The default is 1e-3.
        learning_rate: f64;
        /// The share of the last step that the next keeps. The default is 0.
        momentum: f64;
        /// The share of each gradient after the first that the momentum does not get. The default is 0.
        dampening: f64;
        /// The multiple of a weight that is added to its gradient. The default is 0.
        weight_decay: f64;
        /// Whether the momentum is Nesterov's. By default it is not.
        nesterov: bool;
    }

    fn direction(&self, gradient: Tensor, step: &mut Stepping) -> Tensor {
        if self.momentum == 0.0 {
            return gradient;
        }
        let is_first = step.number.equal(1.0);
        let share =
            if self.dampening == 0.0 { 1.0.into() } else { step.like(is_first.select(1.0, 1.0 - self.dampening)) };
        let buffer = step.state("momentum_buffer", |old| old * self.momentum + &gradient * share);
        if self.nesterov { gradient + buffer * self.momentum } else { buffer }
    }
}

/// What Adam and AdamW share.
#[derive(Clone, Debug)]
struct Moments {
    betas: [f64; 2],
    eps: f64,
    amsgrad: bool,
}

impl Moments {
    /// What is taken off the weight.
    fn change(&self, gradient: &Tensor, step: &mut Stepping) -> Tensor {
        let [first, second] = self.betas;
        let mean = step.state("exp_avg", |old| old + (gradient - old) * (1.0 - first));
        let square = step.state("exp_avg_sq", |old| old * second + gradient * (1.0 - second) * gradient);
        let square = if self.amsgrad { step.state("max_exp_avg_sq", |old| old.maximum(square)) } else { square };
        let [first, second] = self.betas.map(|beta| 1.0 - Tensor::from(beta).pow(step.number));
        step.like(step.rate / first) * mean / (square.sqrt() * step.like(second.rsqrt()) + self.eps)
    }
}

macro_rules! adam {
    ($($(#[$doc:meta])* $name:ident, $decay:literal, $(#[$decay_doc:meta])*;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug)]
        #[must_use]
        pub struct $name {
            learning_rate: f64,
            betas: [f64; 2],
            eps: f64,
            weight_decay: f64,
            amsgrad: bool,
        }

        impl Default for $name {
            fn default() -> $name {
                $name { learning_rate: 1e-3, betas: [0.9, 0.999], eps: 1e-8, weight_decay: $decay, amsgrad: false }
            }
        }

        impl $name {
            options! {
                /// The default is 1e-3.
                learning_rate: f64;
                /// The shares that the averages of the gradient and of its square keep. The default is `[0.9, 0.999]`.
                betas: [f64; 2];
                /// What is added to the denominator. The default is 1e-8.
                eps: f64;
                $(#[$decay_doc])*
                weight_decay: f64;
                /// Whether the denominator is from the greatest average square so far. By default it is not.
                amsgrad: bool;
            }
        }

        impl From<$name> for Optimizer {
            fn from($name { learning_rate, betas, eps, weight_decay, amsgrad }: $name) -> Optimizer {
                Optimizer { learning_rate, weight_decay, method: Method::$name(Moments { betas, eps, amsgrad }) }
            }
        }
    )*};
}

adam! {
    /// Adam, by Kingma and Ba.
    Adam, 0.0,
    /// The multiple of a weight that is added to its gradient. The default is 0.
    ;
    /// Adam with its weight decay apart from the gradient, by Loshchilov and Hutter.
    AdamW, 0.01,
    /// The share of a weight that a step takes off, over the learning rate. The default is 0.01.
    ;
}

/// Divides each gradient by its recent root mean square.
#[derive(Clone, Debug)]
#[must_use]
#[doc(alias = "RMSprop")]
pub struct RmsProp {
    learning_rate: f64,
    alpha: f64,
    eps: f64,
    weight_decay: f64,
    momentum: f64,
    centered: bool,
}

impl Default for RmsProp {
    fn default() -> RmsProp {
        RmsProp { learning_rate: 1e-2, alpha: 0.99, eps: 1e-8, weight_decay: 0.0, momentum: 0.0, centered: false }
    }
}

impl RmsProp {
    options! {
        /// The default is 1e-2.
        learning_rate: f64;
        /// The share that the average square keeps. The default is 0.99.
        alpha: f64;
        /// What is added to the denominator. The default is 1e-8.
        eps: f64;
        /// The multiple of a weight that is added to its gradient. The default is 0.
        weight_decay: f64;
        /// The share of the last step that the next keeps. The default is 0.
        momentum: f64;
        /// Whether the denominator is the gradient's standard deviation. By default it is not.
        centered: bool;
    }

    fn direction(&self, gradient: &Tensor, step: &mut Stepping) -> Tensor {
        let mut spread = step.state("square_avg", |old| old * self.alpha + gradient * (1.0 - self.alpha) * gradient);
        if self.centered {
            spread = spread - step.state("grad_avg", |old| old + (gradient - old) * (1.0 - self.alpha)).square();
        }
        let scaled = gradient / (spread.sqrt() + self.eps);
        if self.momentum == 0.0 { scaled } else { step.state("momentum_buffer", |old| old * self.momentum + scaled) }
    }
}

#[derive(Clone, Debug)]
enum Method {
    Sgd(Sgd),
    Adam(Moments),
    AdamW(Moments),
    RmsProp(RmsProp),
}

/// Any of [`Sgd`], [`Adam`], [`AdamW`] and [`RmsProp`], each of which converts to it.
#[derive(Clone, Debug)]
pub struct Optimizer {
    pub(super) learning_rate: f64,
    weight_decay: f64,
    method: Method,
}

impl From<Sgd> for Optimizer {
    fn from(options: Sgd) -> Optimizer {
        Optimizer {
            learning_rate: options.learning_rate,
            weight_decay: options.weight_decay,
            method: Method::Sgd(options),
        }
    }
}

impl From<RmsProp> for Optimizer {
    fn from(options: RmsProp) -> Optimizer {
        let RmsProp { learning_rate, weight_decay, .. } = options;
        Optimizer { learning_rate, weight_decay, method: Method::RmsProp(options) }
    }
}

/// The update of one weight, while it is being described.
pub(super) struct Stepping<'a> {
    /// The learning rate, and the number of the step, in `f64`.
    pub rate: &'a Tensor,
    pub number: &'a Tensor,
    /// The weight's.
    pub dtype: DType,
    pub shape: &'a [usize],
    /// The start of the names of its states.
    pub prefix: String,
    /// Each state so far, by name, with its update.
    pub states: Vec<(String, Tensor)>,
}

impl Stepping<'_> {
    /// The new value of the state that PyTorch calls `name`, which starts as zeros.
    fn state(&mut self, name: &str, next: impl FnOnce(&Tensor) -> Tensor) -> Tensor {
        let name = format!("{}.{name}", self.prefix);
        let old = Tensor::input(&name, self.dtype, self.shape);
        let new = next(&old);
        self.states.push((name, new.updates(&old)));
        new
    }

    fn like(&self, number: Tensor) -> Tensor {
        number.astype(self.dtype)
    }
}

/// Fails unless `value`, which is the `option` of `owner`, is at least 0 and below `limit`.
pub(super) fn check_option(owner: &str, option: &str, value: f64, limit: f64) -> Result<()> {
    if !(0.0..limit).contains(&value) {
        let range =
            if limit.is_finite() { format!("at least 0 and below {limit}") } else { "finite and not negative".into() };
        fail!(Argument, "{owner}: {option} is {value}, but it must be {range}");
    }
    Ok(())
}

impl Optimizer {
    /// As checkpoints have it.
    pub(super) fn name(&self) -> &'static str {
        match self.method {
            Method::Sgd(_) => "Sgd",
            Method::Adam(_) => "Adam",
            Method::AdamW(_) => "AdamW",
            Method::RmsProp(_) => "RmsProp",
        }
    }

    pub(super) fn check(&self) -> Result<()> {
        const ANY: f64 = f64::INFINITY;
        let own = match self.method {
            Method::Sgd(Sgd { nesterov: true, momentum, dampening, .. }) if momentum == 0.0 || dampening != 0.0 => {
                fail!(Argument, "Sgd: `nesterov` needs a momentum, and no dampening")
            }
            Method::Sgd(Sgd { momentum, dampening, .. }) => {
                vec![("momentum", momentum, ANY), ("dampening", dampening, ANY)]
            }
            Method::Adam(Moments { betas: [first, second], eps, .. })
            | Method::AdamW(Moments { betas: [first, second], eps, .. }) => {
                vec![("the first beta", first, 1.0), ("the second beta", second, 1.0), ("eps", eps, ANY)]
            }
            Method::RmsProp(RmsProp { alpha, eps, momentum, .. }) => {
                vec![("alpha", alpha, 1.0), ("eps", eps, ANY), ("momentum", momentum, ANY)]
            }
        };
        let shared = [("the learning rate", self.learning_rate, ANY), ("the weight decay", self.weight_decay, ANY)];
        shared
            .into_iter()
            .chain(own)
            .try_for_each(|(option, value, limit)| check_option(self.name(), option, value, limit))
    }

    /// The new value of `weight`, which has weight decay if it `decays`.
    pub(super) fn apply(&self, weight: &Tensor, gradient: Tensor, decays: bool, step: &mut Stepping) -> Tensor {
        let (weight, gradient) = match self.method {
            _ if !decays || self.weight_decay == 0.0 => (weight.clone(), gradient),
            Method::AdamW(_) => (weight * step.like(1.0 - step.rate * self.weight_decay), gradient),
            _ => (weight.clone(), gradient + weight * self.weight_decay),
        };
        let rate = step.like(step.rate.clone());
        weight
            - match &self.method {
                Method::Sgd(own) => own.direction(gradient, step) * rate,
                Method::Adam(own) | Method::AdamW(own) => own.change(&gradient, step),
                Method::RmsProp(own) => own.direction(&gradient, step) * rate,
            }
    }
}
