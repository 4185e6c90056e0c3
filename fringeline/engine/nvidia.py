"""Ask the NVIDIA driver what there is, with no package in between.

TensorRT crashes the process if it is used without a driver, so this comes before everything else.
"""

import ctypes
import sys
from dataclasses import dataclass

from fringeline.engine.base import Unavailable

_MAJOR, _MINOR = 75, 76  # CUdevice_attribute: the compute capability


@dataclass(frozen=True)
class Gpu:
    name: str
    capability: str
    driver: int  # the newest CUDA that it runs, as 1000 x major + 10 x minor

    def __str__(self) -> str:
        cuda = f"{self.driver // 1000}.{self.driver % 1000 // 10}"
        return f"{self.name} (compute capability {self.capability}, driver for CUDA {cuda})"


def find_gpu() -> Gpu:
    """The first GPU that CUDA_VISIBLE_DEVICES leaves."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError as error:
        raise Unavailable("No NVIDIA GPU was found: there is no NVIDIA driver.") from error

    def call(function: str, *arguments: object) -> None:
        if status := getattr(driver, function)(*arguments):
            raise Unavailable(f"No usable NVIDIA GPU was found: {function} gave error {status}.")

    device, major, minor, version = (ctypes.c_int() for _ in range(4))
    name = ctypes.create_string_buffer(256)
    call("cuInit", 0)
    call("cuDeviceGet", ctypes.byref(device), 0)
    call("cuDeviceGetName", name, len(name), device)
    call("cuDeviceGetAttribute", ctypes.byref(major), _MAJOR, device)
    call("cuDeviceGetAttribute", ctypes.byref(minor), _MINOR, device)
    call("cuDriverGetVersion", ctypes.byref(version))
    return Gpu(name.value.decode(), f"{major.value}.{minor.value}", version.value)
