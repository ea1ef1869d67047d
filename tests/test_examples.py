import pytest

from tests.cli import ROOT, coatt


@pytest.mark.slow
def test_a_module_of_ones_own_trains_resumes_and_loads(tmp_path):
    options = {"module": "examples.own_module", "env": {"XDG_CACHE_HOME": str(tmp_path)}}
    first = coatt(tmp_path / "run", **options).stdout
    assert float(first.split()[1]) > 80
    epochs = (tmp_path / "run/metrics.jsonl").read_text()
    assert coatt(tmp_path / "run", **options).stdout == first
    assert (tmp_path / "run/metrics.jsonl").read_text() == epochs
    assert len((ROOT / "examples/own_module.py").read_text().splitlines()) < 60


@pytest.mark.slow
def test_a_loop_of_ones_own_learns_under_pmap():
    said = coatt(module="examples.own_loop", devices=2).stdout
    assert "2 devices" in said and float(said.split()[-1]) < 0.1
