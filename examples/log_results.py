"""Print the mean phase of ten results. Start `fringeline run ... --publish` first."""

import sys

import fringeline

with fringeline.Receiver(sys.argv[1] if len(sys.argv) > 1 else "tcp://127.0.0.1:5556") as receiver:
    for _ in range(10):
        result = receiver.receive()
        trusted = result["unwrapped"][result["confidence"] > 0.5]
        print(result.stamp.sequence, f"{trusted.mean():.3f} rad" if trusted.size else result.flags)
