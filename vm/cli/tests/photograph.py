"""Checks the command line against NumPy on real photographs from scikit-image.

Usage: python photograph.py PATH_TO_LANEVM
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from skimage import data

BLUR = Path(__file__).resolve().parents[2] / "examples" / "programs" / "blur.lasm"
STANDARDISE = "(x - mean(x, axis=(0,1))) / std(x, axis=(0,1))"
SETTINGS = [
    ["--engine", engine, "--threads", threads] for engine in ("interpreter", "cranelift", "auto") for threads in "125"
]


def run(command: list[str], name: str, array: np.ndarray) -> np.ndarray:
    """The result of a command, which must have the same bits under every setting."""
    with tempfile.TemporaryDirectory() as folder:
        source, result = Path(folder, "in.npy"), Path(folder, "out.npy")
        np.save(source, array)
        results = []
        for setting in SETTINGS:
            subprocess.run([sys.argv[1], *command, f"{name}={source}", "-o", str(result), *setting], check=True)
            results.append(np.load(result))
    assert all(other.tobytes() == results[0].tobytes() for other in results)
    return results[0]


def check_blur(image: np.ndarray) -> None:
    windows = np.lib.stride_tricks.sliding_window_view(image.astype(np.uint16), (3, 3))
    expected = ((windows.sum(axis=(2, 3)) + 4) // 9).astype(np.uint8)
    np.testing.assert_array_equal(run(["run", str(BLUR)], "image", image), expected, strict=True)


def check_standardise(image: np.ndarray, tolerance: float) -> None:
    # NumPy sums these axes in plain order, which in float32 is off by 1e-3. So it is asked in float64.
    x = image.astype(np.float64)
    found = run(["eval", STANDARDISE], "x", image)
    assert found.dtype == (image / image.max()).dtype
    np.testing.assert_allclose(found, (x - x.mean(axis=(0, 1))) / x.std(axis=(0, 1)), rtol=0, atol=tolerance)


def main() -> None:
    astronaut = data.astronaut()
    checks = [
        lambda: check_blur(data.camera()),
        lambda: check_blur(np.ascontiguousarray(data.chelsea()[:, :, 1])),
        lambda: check_standardise(astronaut, 1e-10),
        lambda: check_standardise(astronaut.astype(np.float32), 2e-6),
    ]
    for check in checks:
        check()
    print(f"photographs: {len(checks)} passed, 0 failed")


if __name__ == "__main__":
    main()
