"""Time every workload beside its floor, its fastest peer and the last release; worst gap first.

The floor is the unit: SciPy's float32 real FFT of the same frame on two threads, timed in turn.
"""

import argparse
import json
import os
import subprocess
import sys
import tarfile
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import tomlkit
from common import OUT, Targets, median_ms, table
from workloads import WORKLOADS, Workload

ROOT, RELEASE = Path(__file__).resolve().parents[1], "ad58336"
INTERFACES = "library", "process", "live"
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("words", nargs="*", help="only the workloads whose names hold one of these")
parser.add_argument("--via", nargs="+", choices=INTERFACES, default=INTERFACES)
parser.add_argument("--alone", action="store_true", help="leave out the peers and the release")
asked, targets = parser.parse_args(), Targets()


def release() -> Path:
    """It is kept, since its loops take long to compile."""
    if not (folder := OUT / RELEASE).exists():
        packed = subprocess.check_output(["git", "archive", RELEASE, "fringeline"], cwd=ROOT)
        with tarfile.open(fileobj=BytesIO(packed)) as archive:
            archive.extractall(folder, filter="data")
    return folder


def timed(source: Path, interface: str, workload: Workload, folder: Path) -> dict | None:
    """Return None where the release lacks a feature."""
    arguments = interface, workload.mode, folder / "frames.npy", folder / "settings.toml"
    done = subprocess.run(
        [sys.executable, ROOT / "bench/stopwatch.py", *arguments],
        env=os.environ | {"PYTHONPATH": str(source)},
        cwd=folder,
        stdout=subprocess.PIPE,
        stderr=None if source == ROOT else subprocess.DEVNULL,
        check=source == ROOT,
    )
    return None if done.returncode else json.loads(done.stdout)


def rows(workload: Workload, folder: Path):
    if not (frames := workload.frames()):
        print(f"{workload.name}: its data is absent.")
        return
    np.save(folder / "frames.npy", frames)
    (folder / "settings.toml").write_text(tomlkit.dumps(workload.settings))
    peer_ms = median_ms(workload.peer(frames[0]), 3) if workload.peer and not asked.alone else None
    for interface in asked.via:
        now = timed(ROOT, interface, workload, folder)
        then = None if asked.alone else timed(release(), interface, workload, folder)
        units, gaps = now["ms"] / now["unit_ms"], []
        if workload.most_units and interface == "library":
            targets.at_most(f"{workload.name} (FFTs)", units, workload.most_units)
            gaps.append(units / workload.most_units)
        before = then and then["ms"] / then["unit_ms"]
        gaps += [units / before] if before else []
        gaps += [2 * now["ms"] / peer_ms] if peer_ms else []
        stages = ", ".join(f"{k} {ms:.1f}" for k, ms in now.get("stages", {}).items() if ms >= 0.1)
        figures = now["ms"], units, before or "", peer_ms / now["ms"] if peer_ms else ""
        print(workload.name, interface, f"{now['ms']:.1f} ms, {units:.2f} FFTs", file=sys.stderr)
        yield max(gaps, default=0.0), workload.name, interface, *figures, stages


with TemporaryDirectory() as scratch:
    chosen = [w for w in WORKLOADS if any(word in w.name for word in asked.words or [""])]
    found = [row for workload in chosen for row in rows(workload, Path(scratch))]
table(
    (
        "Gap",
        "Work",
        "Through",
        "ms",
        "FFTs",
        "FFTs at the release",
        "Times the peer",
        "Stages (ms)",
    ),
    sorted(found, reverse=True),
)
print(
    "\nA gap is the worst of the time over its target, over the release's and over half the peer's."
)
targets.finish()
