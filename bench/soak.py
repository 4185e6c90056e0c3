"""Memory over ten minutes of live holography. An argument sets the minutes."""

import sys

from common import Targets
from streaming import stream

MINUTES = float(sys.argv[1]) if len(sys.argv) > 1 else 10
report, memory = stream("simulator:holo", "holo", round(MINUTES * 60 * 40))
settled = memory[len(memory) // 20]
targets = Targets()
targets.note("Minutes", len(memory) / 60)
targets.note("Memory once settled (MB)", settled)
targets.at_most("Growth from there to the peak (%)", 100 * (max(memory) / settled - 1), 5)
targets.note("Frames dropped", report["dropped"])
targets.note("Send to result, p99 (ms)", report["latency_ms"]["p99"])
targets.finish()
