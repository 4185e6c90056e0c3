import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import cli

from fringeline.run.bench.limits import Trial, find_limit, scaled
from fringeline.run.bench.session import Outcome
from fringeline.run.bench.summary import latencies_ms, sustained_fps


def test_a_stall_counts_against_every_frame_that_it_delays():
    outcomes = [Outcome(0, 80, {}), Outcome(3, 10, {}), Outcome(4, 5, {})]
    assert latencies_ms(outcomes, fps=40).tolist() == [80, 60, 35, 10, 5]


def test_the_sustained_rate_is_that_of_the_results():
    assert sustained_fps([Outcome(4 * n, 30, {}) for n in range(20)], 200) == pytest.approx(50)


def test_bench_reports_and_passes_a_budget_that_cannot_be_missed(tmp_path):
    options = "--frames", 1, "--size", 64, 64, "--budget-ms", 1e6, "--report", "b.json"
    done = cli("bench", "phase", *options, "--quick", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    report = json.loads((tmp_path / "b.json").read_text())
    assert [report[key] for key in ("received", "processed", "dropped", "rejected")] == [1, 1, 0, 0]
    assert list(report["stages_ms"]) == ["receive", "read", "denoise", "unwrap"]
    assert min(report["sustained_fps"], report["cold_start_s"], report["memory_mb"]) > 0
    assert (tmp_path / "b.png").exists()


@pytest.mark.parametrize(
    ("budget", "complaint"), [(21, "over the budget"), (1e6, "were not processed")]
)
def test_bench_fails_when_a_stage_is_made_slow(budget, complaint, tmp_path):
    (tmp_path / "slow.py").write_text(
        "import time\ndef nap(result):\n    time.sleep(0.2)\n    return {}"
    )
    slow = "--denoise=none", "--stage", f"{tmp_path}/slow.py:nap", "--quick"
    done = cli("bench", "phase", "--frames", 20, "--budget-ms", budget, *slow)
    assert done.returncode == 1
    assert complaint in done.stderr


@given(st.floats(0.3, 5), st.floats(0, 10))
def test_the_search_brackets_the_true_limit_closely(limit, fixed_ms):
    def attempt(load):
        ms = fixed_ms + (21 - fixed_ms) * load / limit
        return Trial(load, ms, ms <= 21, "denoise")

    found = find_limit(attempt, attempt(1), 21, 0.01, 100)
    assert found.held.load <= limit * (1 + 1e-9) <= found.missed.load * (1 + 2e-9)
    assert found.missed.load < 1.2 * found.held.load


def test_the_search_stays_within_its_bounds_and_spectra_keep_their_length():
    found = find_limit(lambda x: Trial(x, 90, False, "a"), Trial(8, 90, False, "a"), 21, 1, 9)
    assert (found.held, found.missed.load) == (None, 1)
    assert scaled((512, 1024), 2 * 512 * 1024, rows_only=True) == (1024, 1024)
    assert scaled((512, 1024), 4 * 512 * 1024, rows_only=False) == (1024, 2048)


def test_bench_finds_the_size_at_which_a_stage_turns_slow_and_names_it(tmp_path):
    wait = "time.sleep(0.35 * (result['wrapped'].size > 150 * 150))"
    (tmp_path / "slow.py").write_text(f"import time\ndef nap(result):\n    {wait}\n    return {{}}")
    options = "--size 64 64 --denoise none --frames 1 --budget-ms 300 --report b.json"
    done = cli("bench", "phase", *options.split(), "--stage=slow.py:nap", cwd=tmp_path)
    found = json.loads((tmp_path / "b.json").read_text())["largest_frame"]
    assert 112 <= found["shape"][0] <= 150 < found["missed_at"][0], done.stdout
    assert found["limited_by"] == "nap"


def test_bench_reads_the_background_as_it_reads_the_frames(tmp_path):
    (tmp_path / "a.raw").write_bytes(bytes(range(256)) * 16)
    options = "--source=a.raw --background=a.raw --shape 64 64 --dtype uint8 --denoise none"
    done = cli("bench", "phase", *options.split(), "--frames=1", "--budget-ms=1e6", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "Largest frame at this rate: not searched for. --source has one size." in done.stdout
    assert "names the JSON file" in cli("bench", "phase", "--report=a.png", cwd=tmp_path).stderr


def test_a_rate_of_sets_is_not_called_one_of_frames():
    options = "--frames", 2, "--size", 64, 64, "--budget-ms", 1e6, "--denoise=none", "--quick"
    done = cli("bench", "steps", *options)
    assert "at 40 sets/s" in done.stdout
    assert "frames/s" not in done.stdout
