"""A line about this machine, for reports and model records."""

import os
import platform
import re
from pathlib import Path


def describe_cpu() -> str:
    table = Path("/proc/cpuinfo")
    named = table.exists() and re.search(r"model name\s*: (.*)", table.read_text())
    return f"{named[1] if named else platform.processor()}, {os.cpu_count()} cores"
