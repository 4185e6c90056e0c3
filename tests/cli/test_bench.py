import json

import pytest
from support import cli

from fringeline.run.bench.session import Outcome
from fringeline.run.bench.summary import latencies_ms, sustained_fps


def test_a_stall_counts_against_every_frame_that_it_delays():
    outcomes = [Outcome(0, 80, {}), Outcome(3, 10, {}), Outcome(4, 5, {})]
    assert latencies_ms(outcomes, fps=40).tolist() == [80, 60, 35, 10, 5]


def test_the_sustained_rate_is_that_of_the_results():
    assert sustained_fps([Outcome(4 * n, 30, {}) for n in range(20)], 200) == pytest.approx(50)


def test_bench_reports_and_passes_a_budget_that_cannot_be_missed(tmp_path):
    options = "--frames", 1, "--size", 64, 64, "--budget-ms", 1e6, "--report", "b.json"
    done = cli("bench", "phase", *options, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    report = json.loads((tmp_path / "b.json").read_text())
    assert [report[key] for key in ("received", "processed", "dropped", "rejected")] == [1, 1, 0, 0]
    assert list(report["stages_ms"]) == ["receive", "read", "denoise", "unwrap"]
    assert min(report["sustained_fps"], report["cold_start_s"], report["memory_mb"]) > 0
    assert (tmp_path / "b.png").exists()


@pytest.mark.parametrize(
    ("budget", "complaint"), [(21, "over the budget"), (1e6, "were not processed")]
)
def test_bench_fails_when_a_stage_is_made_slow(budget, complaint):
    slow = (
        "--denoise",
        "sincos",
        "--sincos-sigma-px",
        50,
        "--size",
        1024,
        1024,
    )  # 3 GFLOP on one core
    done = cli("bench", "phase", "--frames", 20, "--budget-ms", budget, *slow)
    assert done.returncode == 1
    assert complaint in done.stderr


def test_bench_reads_the_background_as_it_reads_the_frames(tmp_path):
    (tmp_path / "a.raw").write_bytes(bytes(range(256)) * 16)
    options = "--source=a.raw --background=a.raw --shape 64 64 --dtype uint8 --denoise none"
    done = cli("bench", "phase", *options.split(), "--frames=1", "--budget-ms=1e6", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "names the JSON file" in cli("bench", "phase", "--report=a.png", cwd=tmp_path).stderr
