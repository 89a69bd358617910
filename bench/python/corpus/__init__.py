"""The functions on which `lanevm.jit` is judged. Importing this package needs NumPy alone."""

from . import installed

INSTALLED = installed.CASES
