import time

from fringeline.common.clock import Clock

TICK_NS = 15_625_000


def test_a_coarse_system_clock_is_read_finely_and_followed_when_it_is_set(monkeypatch):
    true_ns, shift_ns = time.time_ns, 0
    monkeypatch.setattr(time, "time_ns", lambda: (true_ns() + shift_ns) // TICK_NS * TICK_NS)
    clock = Clock()
    for shift_ns in (0, -3600 * 10**9, 10**9):
        errors = []
        for _ in range(200):
            before, now, after = true_ns(), clock.now_ns() - shift_ns, true_ns()
            errors.append(max(before - now, now - after, 0))
            time.sleep(0.0011)
        assert sorted(errors)[100] < 1e6
