//! The `gemm` crate as a peer.

use super::loops::{Bind, Crew};
use crate::case::{Runner, repeat};
use crate::data::Views;
use gemm::Parallelism;
use std::convert::Infallible;

pub const KERNELS: &[(&str, Bind)] = &[("matmul", matmul)];

fn matmul(v: Views, crew: Crew) -> Runner {
    let (a, b, m, k, n) = (v.input::<f32>(0), v.input::<f32>(1), v.shape(0)[0], v.shape(1)[0], v.shape(1)[1]);
    let c = v.into_output::<f32>();
    assert_eq!([a.len(), b.len(), c.len()], [m * k, k * n, m * n]);
    let threads = if crew.threads == 1 { Parallelism::None } else { Parallelism::Rayon(crew.threads) };
    repeat(move || {
        let (a, b, c, ka, nb) = (a.as_ptr(), b.as_ptr(), c.as_mut_ptr(), k as isize, n as isize);
        // SAFETY: the three slices are distinct, and hold row-major matrices of the sizes asserted above.
        unsafe { gemm::gemm(m, n, k, c, 1, nb, false, a, 1, ka, b, 1, nb, 0.0, 1.0, false, false, false, threads) };
        Ok::<_, Infallible>(())
    })
}
