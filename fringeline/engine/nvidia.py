"""Ask the NVIDIA driver what there is, with no package in between.

TensorRT crashes the process if it is used without a driver, so this comes before everything else.
"""

import ctypes
import os
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from fringeline.engine import isolated
from fringeline.engine.base import Unavailable

_DRIVER = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"
_STUB_LIBRARY = 34  # CUresult
_MAJOR, _MINOR = 75, 76  # CUdevice_attribute: the compute capability


@dataclass(frozen=True)
class Gpu:
    name: str
    capability: str
    driver: int  # the newest CUDA that it runs, as 1000 x major + 10 x minor

    def __str__(self) -> str:
        cuda = f"{self.driver // 1000}.{self.driver % 1000 // 10}"
        return f"{self.name} (compute capability {self.capability}, driver for CUDA {cuda})"


def has_driver() -> bool:
    """Return quickly whether the driver's library is there, in whatever state."""
    # Even loading a damaged one can crash, so the loader's usual places are looked at first.
    folders = filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep))
    if any(os.access(Path(folder, _DRIVER), os.R_OK) for folder in folders):
        return True
    with suppress(OSError):
        if _DRIVER.encode() in Path("/etc/ld.so.cache").read_bytes():
            return True
    try:
        ctypes.CDLL(_DRIVER)
    except OSError:
        return False
    return True


def find_gpu() -> Gpu:
    """Return the first GPU that CUDA_VISIBLE_DEVICES leaves.

    Raises
    ------
    Unavailable
        If there is no driver or no GPU, or the driver crashes.
    """
    if not has_driver():
        raise Unavailable("No NVIDIA GPU was found: there is no NVIDIA driver.")
    return Gpu(*isolated.call("The NVIDIA driver", _describe_gpu))


def _describe_gpu() -> tuple[str, str, int]:
    driver = ctypes.CDLL(_DRIVER)

    def call(function: str, *arguments: object) -> None:
        if status := getattr(driver, function)(*arguments):
            stub = f"{_DRIVER} is the CUDA toolkit's stub, not a driver"
            reason = stub if status == _STUB_LIBRARY else f"{function} gave error {status}"
            raise Unavailable(f"No usable NVIDIA GPU was found: {reason}.")

    device, major, minor, version = (ctypes.c_int() for _ in range(4))
    name = ctypes.create_string_buffer(256)
    call("cuInit", 0)
    call("cuDeviceGet", ctypes.byref(device), 0)
    call("cuDeviceGetName", name, len(name), device)
    call("cuDeviceGetAttribute", ctypes.byref(major), _MAJOR, device)
    call("cuDeviceGetAttribute", ctypes.byref(minor), _MINOR, device)
    call("cuDriverGetVersion", ctypes.byref(version))
    return name.value.decode(), f"{major.value}.{minor.value}", version.value
