import json

import pytest
import vramkit

CANDIDATES = {"direct": 0, "winograd": 100, "fft": 900, "broken": 0}
SECONDS = {"direct": 3e-3, "winograd": 2e-3, "fft": 1e-3}


def run(name):
    if name not in SECONDS:
        raise vramkit.Unsupported("no such shape")
    return SECONDS[name]


def test_one_tuning_answers_every_budget_and_the_next_process(tmp_path, program):
    cache = vramkit.TimingCache("H100", "cuDNN 9", path=tmp_path / "conv.timings")
    assert cache.best("conv") is None
    assert cache.tune("conv", CANDIDATES, run) == "fft"
    cache.save()

    again = vramkit.TimingCache("H100", "cuDNN 9", path=tmp_path / "conv.timings")
    assert again.tune("conv", CANDIDATES, pytest.fail, budget=500) == "winograd"
    best = again.best("conv", budget=0)
    assert (best.candidate, best.seconds, best.workspace) == ("direct", 3e-3, 0)
    assert (
        vramkit.TimingCache("A100", "cuDNN 9", path=tmp_path / "conv.timings").best("conv") is None
    )
    shown = json.loads(program("timings", "show", "conv.timings", "--json").stdout)
    assert shown["winners"][0]["candidate"] == "fft"


def test_ranks_merge_through_bytes():
    first, second = (vramkit.TimingCache("H100", "cuDNN 9") for _ in range(2))
    first.record("conv", "fft", 1e-3, workspace=900)
    second.merge(first.to_bytes())
    assert second.best("conv").candidate == "fft"
    with pytest.raises(vramkit.Error):
        second.merge(first.to_bytes()[:-1])
    with pytest.raises(vramkit.Error, match="no path"):
        second.save()


def test_the_runs_own_exception_ends_a_tuning():
    cache = vramkit.TimingCache("H100", "cuDNN 9")
    with pytest.raises(KeyError):
        cache.tune("conv", CANDIDATES, SECONDS.__getitem__)
    with pytest.raises(ValueError, match="above 0 seconds"):
        cache.tune("other", CANDIDATES, lambda _: float("nan"))
    with pytest.raises(vramkit.Error, match="no candidate"):
        cache.tune("third", {"broken": 0}, run)
    assert cache.tune("conv", CANDIDATES, run) == "fft"


def test_each_tuning_reads_its_own_candidates():
    cache, candidates = vramkit.TimingCache("H100", "cuDNN 9"), dict(CANDIDATES)
    assert cache.tune("conv", candidates, run, budget=1000) == "fft"
    candidates["fft"] = 2000
    assert cache.tune("conv", candidates, run, budget=1000) == "winograd"
    assert cache.tune("conv", {"direct": 0}, run) == "direct"
    assert cache.tune("conv", {"fft": 900, "direct": 0}, run) == "fft"
    with pytest.raises(TypeError):
        cache.tune("conv", {"fft": 900, 7: 0}, run)

    def nesting(name):
        assert cache.tune("conv", {"direct": 0}, run) == "direct"
        return run(name)

    assert cache.tune("other", CANDIDATES, nesting) == "fft"
