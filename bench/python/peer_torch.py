"""PyTorch in eager mode, with autograd only in training, on the arrays' own memory and with `out=` if offered."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
import torch_layers
import torch_training
import training
from networks import NETWORKS
from torch import Tensor
from torch.nn import functional
from variants import EPSILON, SQRT_HALF, THREADS, ByName, Kernel, Variant, either, returning, writing

VERSION = str(torch.__version__)
torch.set_num_threads(THREADS)
torch.set_grad_enabled(False)


def on_tensors(kernel: Kernel) -> Kernel:
    return lambda *arrays: kernel(*(torch.from_numpy(x) if isinstance(x, np.ndarray) else x.item() for x in arrays))


def into(function: Callable[..., object], **options: object) -> Kernel:
    return lambda *arrays: [Variant(partial(function, *arrays[:-1], out=arrays[-1], **options))]


def with_scratch(function: Callable[..., object]) -> Kernel:
    """A kernel whose function takes one more tensor like the output."""
    return lambda *arrays: [Variant(partial(function, *arrays, torch.empty_like(arrays[-1])))]


def chain(a: Tensor, b: Tensor, c: Tensor, out: Tensor, t: Tensor) -> None:
    torch.mul(a, 2, out=out).addcmul_(b, c, value=3).sub_(torch.abs(a, out=t).sqrt_())


def polynomial(x: Tensor, out: Tensor) -> None:
    torch.mul(x, 0.5, out=out).sub_(1.5).mul_(x).add_(2).mul_(x).sub_(0.25).mul_(x).add_(1)


def black_scholes(rate: float, vol: float, spot: Tensor, strike: Tensor, years: Tensor, out: Tensor) -> None:
    spread = years.sqrt().mul_(vol)
    d1 = torch.div(spot, strike, out=out).log_().add_(years, alpha=rate + 0.5 * vol * vol).div_(spread)
    cost = torch.sub(d1, spread, out=spread).mul_(SQRT_HALF).erf_().add_(1).mul_(strike).mul_((years * -rate).exp_())
    d1.mul_(SQRT_HALF).erf_().add_(1).mul_(spot).sub_(cost).mul_(0.5)


def blur(image: Tensor, out: Tensor) -> None:
    wide = image.short()
    rows = (wide[:-2] + wide[1:-1]).add_(wide[2:])
    out.copy_((rows[:, :-2] + rows[:, 1:-1]).add_(rows[:, 2:]).add_(4).div_(9, rounding_mode="trunc"))


def mandelbrot(size: int, limit: int, out: Tensor) -> None:
    axis = torch.arange(size, dtype=torch.float32) * (3 / size)
    cr, ci = axis - 2, axis[:, None] - 1.5
    zr, zi, rr, ii, counts, stays = torch.zeros(6, size, size)
    for _ in range(limit):
        # A point that has escaped only moves further out, to infinity or NaN, and so is never counted again.
        counts.add_(torch.add(torch.mul(zr, zr, out=rr), torch.mul(zi, zi, out=ii), out=stays).le_(4))
        torch.addcmul(ci, zr, zi, value=2, out=zi)
        torch.sub(rr, ii, out=zr).add_(cr)
    out.copy_(counts)


def stencil(u: Tensor, out: Tensor) -> None:
    torch.add(u[1:-1, 1:-1], u[:-2, 1:-1], out=out).add_(u[2:, 1:-1]).add_(u[1:-1, :-2]).add_(u[1:-1, 2:]).mul_(0.2)


def grey(image: Tensor, out: Tensor) -> None:
    r, g, b = image.int().unbind(2)
    out.copy_((r * 77).add_(g, alpha=150).add_(b, alpha=29).add_(128).bitwise_right_shift_(8))


def csr(starts: Tensor, columns: Tensor, values: Tensor, x: Tensor, out: Tensor) -> list[Variant]:
    used = slice(int(starts[-1]))
    matrix = torch.sparse_csr_tensor(starts, columns[used], values[used], (len(out), len(x)), check_invariants=False)
    return returning(torch.mv)(matrix, x, out)


ON_TENSORS: dict[str, Kernel] = {
    "add": into(torch.add),
    "sub": into(torch.sub),
    "mul": into(torch.mul),
    "div": into(torch.div),
    "min": into(torch.minimum),
    "max": into(torch.maximum),
    "relu": into(torch.clamp_min, min=0),
    "exp": into(torch.exp),
    "tanh": into(torch.tanh),
    "sigmoid": into(torch.sigmoid),
    "silu": either(into(torch.ops.aten.silu.out), returning(functional.silu)),
    "gelu": into(functional.gelu),
    "gelu_tanh": into(functional.gelu, approximate="tanh"),
    "add_row": into(torch.add),
    "scale_rows": into(torch.mul),
    "outer": into(torch.mul),
    "channels": writing(lambda x, scale, shift, out: torch.addcmul(shift, x, scale, out=out)),
    "sum": either(into(torch.sum, dim=0), returning(torch.sum)),
    "amax": either(into(torch.amax, dim=0), returning(torch.max)),
    "dot": returning(torch.dot),
    "row_sum": into(torch.sum, dim=1),
    "column_sum": into(torch.sum, dim=0),
    "chain": with_scratch(chain),
    "polynomial": writing(polynomial),
    "softmax": into(torch.softmax, dim=1),
    "layer_norm": returning(lambda x, gain, bias: torch.layer_norm(x, gain.shape, gain, bias, EPSILON)),
    "saxpy": lambda a, x, y: [Variant(partial(y.add_, x, alpha=a))],
    "black_scholes": writing(black_scholes),
    "blur": writing(blur),
    "histogram": returning(lambda bins, low, high, x: torch.histc(x, bins, low, high)),
    "mandelbrot": writing(mandelbrot),
    "matmul": into(torch.mm),
    "transpose": writing(lambda x, out: out.copy_(x.T)),
    "stencil": writing(stencil),
    "fir": returning(lambda x, taps: functional.conv1d(x[None, None], taps[None, None])),
    "grey": writing(grey),
    "csr": csr,
    "linspace": writing(lambda n, out: torch.linspace(-1, 1, n, out=out)),
    "eye": into(torch.eye),
    "uniform": writing(lambda n, _, out: torch.rand(n, out=out)),
    "add_transposed": writing(lambda x, out: torch.add(x, x.T, out=out)),
    "subsample": returning(lambda x: x[1::2, ::2].flip(0)),
    "pad": returning(lambda x: functional.pad(x, (1, 1, 1, 1))),
    "concatenate": writing(lambda a, b, out: torch.cat((a, b), 1, out=out)),
    "take_rows": writing(lambda x, rows, out: torch.index_select(x, 0, rows, out=out)),
    "batch_product": into(torch.bmm),
    "product_chain": writing(lambda a, b, x, out: torch.mv(a, b.mv(x), out=out)),
    "row_norm": into(torch.linalg.vector_norm, dim=1),
    "logsumexp": into(torch.logsumexp, dim=1),
    "cumsum": into(torch.cumsum, dim=0),
    "column_cumsum": into(torch.cumsum, dim=0),
    "sort": returning(torch.msort),
    "row_argsort": returning(torch.argsort),
    "row_top": lambda x, out: returning(lambda x: x.topk(out.shape[1]).values)(x, out),
}
KERNELS: dict[str, Kernel | ByName] = {
    **{name: on_tensors(kernel) for name, kernel in ON_TENSORS.items()},
    **{name: ByName(partial(torch_layers.variants, network)) for name, network in NETWORKS.items()},
    **training.kernels(torch_training.steps, torch_training.updates),
}
