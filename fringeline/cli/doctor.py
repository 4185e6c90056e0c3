"""Check this machine."""

import platform
from importlib import metadata

from fringeline.common.errors import FringelineError
from fringeline.common.hardware import describe_cpu

_PACKAGES = (
    *("fringeline", "numpy", "scipy", "numba", "pyzmq", "openvino", "pyside6-essentials"),
    *("torch", "tensorrt", "tensorrt-cu12", "tensorrt-cu13", "pycuda", "cuda-bindings"),
    *("tensorrt-rtx", "tensorrt-rtx-cu12", "tensorrt-rtx-cu13"),
    *("pypylon", "harvesters", "pymmcore-plus"),
)


def doctor() -> None:
    """List the back ends, and check every shipped model on each. Paste it into a bug report."""
    from fringeline.engine.base import Unavailable
    from fringeline.engine.checkup import examine
    from fringeline.engine.model import load_model, shipped_models
    from fringeline.engine.nvidia import find_gpu
    from fringeline.engine.select import OPENERS, TORCH_CPU, try_out

    found = {name: next(iter(metadata.distributions(name=name)), None) for name in _PACKAGES}
    print(f"System: {platform.platform()}, Python {platform.python_version()}")
    print(f"CPU: {describe_cpu()}")
    try:
        print(f"GPU: {find_gpu()}")
    except Unavailable as error:
        print(f"GPU: {error}")
    print("Packages:", ", ".join(f"{name} {p.version}" for name, p in found.items() if p))
    models = [load_model(name) for name in shipped_models()]
    verdicts = []
    for backend in OPENERS:
        print(f"\n{backend}")
        said = set()
        for model in models:
            try:
                if backend == TORCH_CPU:  # the report must outlive a crash, even with no driver
                    try_out(backend)
                finding = examine(backend, model)
            except Unavailable as error:
                lines = [f"unavailable: {error}"]
            else:
                verdicts.append(finding.agrees)
                lines = [
                    finding.device,
                    f"{model.name:12} {model.sha256[:8]} {finding.precision}"
                    f" {'agrees' if finding.agrees else 'DISAGREES'}"
                    f" (error {finding.error:.1e}, limit {model.card.tolerance}),"
                    f" {finding.median_ms:.2f} ms at {finding.side}x{finding.side}"
                    + "".join(f", dense path {e:.1e} {unit}" for unit, e in finding.proof.items()),
                ]
            for line in (line for line in lines if line not in said):
                print(f"  {line}", flush=True)
                said.add(line)
    if not verdicts:
        raise FringelineError("No back end can run here.")
    if not all(verdicts):
        raise FringelineError("A back end disagrees with the reference.")
