"""The functions on which `lanevm.jit` is judged. Importing this package needs NumPy alone."""

from . import dynamic, installed, physics, polybench_loops, polybench_slices, sparse, stencils

INSTALLED = installed.CASES
SCIENTIFIC = [
    case for kind in (polybench_slices, polybench_loops, stencils, physics, sparse, dynamic) for case in kind.CASES
]
