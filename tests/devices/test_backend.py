import sys

import jax
import pytest

from coatt_jax.devices import backend, hosts
from coatt_jax.errors import UserError
from coatt_jax.main import main


@pytest.fixture(autouse=True)
def settings():
    """JAX has started on the CPU, and nobody asked it to."""
    if jax.default_backend() != "cpu" or backend.installed_plugins():
        pytest.skip("This needs an installation for the CPU alone")
    names = ("jax_platforms", "jax_enable_compilation_cache", "jax_enable_preemption_service")
    before = {name: getattr(jax.config, name) for name in names}
    jax.config.update("jax_platforms", None)
    yield
    for name, value in before.items():
        jax.config.update(name, value)


@pytest.mark.parametrize(
    ("package", "remedy"), [("jax_plugins/xla_cuda13", "cuda12"), ("libtpu", "one process")]
)
def test_an_unusable_plug_in_stops_the_run(package, remedy, tmp_path, monkeypatch):
    assert backend.require("auto") == f"{jax.device_count()} × cpu"
    (tmp_path / package).mkdir(parents=True)
    (tmp_path / package / "__init__.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(UserError, match=f"(?s){package.replace('/', '.')} is installed.*{remedy}"):
        backend.require("auto")
    assert backend.require("cpu").endswith("cpu")
    assert backend.require("auto").endswith("cpu")  # As under JAX_PLATFORMS=cpu.
    assert package.partition("/")[0] not in sys.modules


@pytest.mark.parametrize("device", ["gpu", "tpu"])
def test_a_device_that_is_insisted_on_is_checked_before_any_work(
    device, tmp_path, capsys, monkeypatch
):
    monkeypatch.setattr("coatt_jax.devices.process.cache_compilations", lambda _: None)
    where = [f"--workdir={tmp_path}/run", f"--config.cache_dir={tmp_path}"]
    assert main(["--config=quickstart", f"--config.device={device}", *where]) == 1
    assert f"device is {device}, but JAX cannot" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_the_cpu_cannot_be_chosen_once_jax_has_started_elsewhere(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    with pytest.raises(UserError, match="JAX_PLATFORMS=cpu"):
        backend.require("cpu")


@pytest.fixture
def joined(monkeypatch):
    """Two processes, with no connection."""
    monkeypatch.setattr(jax.distributed, "initialize", lambda *_, **__: None)
    monkeypatch.setattr(hosts, "barrier", lambda: None)
    monkeypatch.setattr(jax, "process_count", lambda: 2)


@pytest.mark.parametrize(("platform", "cached"), [("gpu", False), ("tpu", True)])
def test_gpus_in_several_processes_all_compile(platform, cached, joined, monkeypatch):
    jax.config.update("jax_enable_compilation_cache", True)
    monkeypatch.setattr(jax, "default_backend", lambda: platform)
    hosts.join("127.0.0.1:99", 2, 1)
    assert jax.config.jax_enable_compilation_cache == cached
