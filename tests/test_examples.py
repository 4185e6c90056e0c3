import subprocess
import sys

from support import ROOT

from fringeline.acquire.stream.endpoints import free_endpoint


def example(name, *arguments):
    return [sys.executable, ROOT / "examples" / name, *arguments]


def test_the_library_example_measures_its_bump():
    printed = subprocess.check_output(example("measure_a_hologram.py"), text=True)
    assert printed == "Carrier: [0.21 0.26]\nHeight: 8.0 rad\n"


def test_the_plain_sender_and_the_logger_work_around_a_pipeline(start):
    frames, results = free_endpoint(), free_endpoint()
    start("run", "holo", "--from", frames, "--publish", results)
    with subprocess.Popen(example("send_with_pyzmq.py", frames)) as sender:
        try:
            printed = subprocess.check_output(
                example("log_results.py", results), text=True, timeout=120
            )
        finally:
            sender.kill()
    assert [abs(float(line.split()[1])) < 0.1 for line in printed.splitlines()] == [True] * 10
