"""Send frames to Fringeline with nothing but pyzmq. Receive them with `fringeline run holo`."""

import itertools
import math
import sys
import time

import zmq

socket = zmq.Context().socket(zmq.PUB)
socket.bind(sys.argv[1] if len(sys.argv) > 1 else "tcp://127.0.0.1:5555")
pixels = bytes(int(120 + 100 * math.cos(1.5 * y + 1.8 * x)) for y in range(256) for x in range(320))
for sequence in itertools.count():
    header = {
        "dtype": "uint8",
        "shape": [256, 320],
        "sequence": sequence,
        "time_ns": time.time_ns(),
    }
    socket.send_json(header, zmq.SNDMORE)
    socket.send(pixels)
    time.sleep(0.025)
