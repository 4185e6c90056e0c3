import os
import subprocess
import sys


def test_a_kernel_is_compiled_anew_when_one_that_it_calls_has_changed(tmp_path):
    (package := tmp_path / "loops").mkdir()
    head = "from fringeline.common.compiled import inline, kernel\n"
    (package / "outer.py").write_text(
        head + "from loops.inner import one\n@kernel\ndef two(): return 2 * one()"
    )
    program = "from loops.outer import two; print(two(), len(two.stats.cache_hits))"
    kept = {k: v for k, v in os.environ.items() if not k.startswith("NUMBA_")}

    def run():
        command = [sys.executable, "-B", "-c", program]
        return subprocess.check_output(command, cwd=tmp_path, env=kept, text=True).split()

    (package / "inner.py").write_text(head + "@inline\ndef one(): return 1")
    assert [run(), run()] == [["2", "0"], ["2", "1"]]
    (package / "inner.py").write_text(head + "@inline\ndef one(): return 10")
    assert run() == ["20", "0"]
