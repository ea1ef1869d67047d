"""The address that the coordinator binds. Name resolution is mocked, and sockets are loopback."""

import socket
import subprocess
import sys

import jax
import psutil
import pytest

from coatt_jax.devices import hosts
from coatt_jax.devices.coordinator import choose_bind_address
from coatt_jax.errors import UserError
from tests.cli import ROOT, free_address

DNS = {"node1": ["10.0.0.5"], "debian1": ["127.0.1.1"], "localhost": ["::1", "127.0.0.1"]}


@pytest.fixture(autouse=True)
def mock_environment(monkeypatch):
    def getaddrinfo(host, *_, **__):
        if host == "unknown":
            raise socket.gaierror
        return [(0, 0, 0, "", (ip, 0)) for ip in DNS.get(host, [host])]

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
    for name in ("ADDRESS", "BIND_ADDRESS", "PORT"):
        monkeypatch.delenv(f"JAX_COORDINATOR_{name}", raising=False)
    monkeypatch.delenv("SLURM_STEP_NUM_NODES", raising=False)


@pytest.fixture
def initialize_calls(monkeypatch):
    calls = []
    monkeypatch.setattr(jax.distributed, "initialize", lambda *a, **k: calls.append((a, k)))
    monkeypatch.setattr(jax.config, "update", lambda *_: None)
    return calls


def set_slurm_cluster(monkeypatch, node_list, node_count):
    """JAX then knows no other kind of cluster, so that it queries no metadata server."""
    from jax._src.clusters import ClusterEnv, SlurmCluster

    monkeypatch.setattr(ClusterEnv, "_cluster_types", [SlurmCluster])
    variables = {"JOB_ID": 7, "NTASKS": 2, "PROCID": 1, "LOCALID": 0}
    variables |= {"STEP_NODELIST": node_list, "STEP_NUM_NODES": node_count}
    for name, value in variables.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))


@pytest.mark.parametrize("host", ["node1", "10.0.0.5", "127.0.0.1", "localhost", "[::1]"])
def test_the_given_address_is_the_bind_address(host, initialize_calls):
    hosts.join(f"{host}:99", 2, 1)
    ((arguments, options),) = initialize_calls
    assert arguments == (f"{host}:99", 2, 1) and options["coordinator_bind_address"] == arguments[0]


@pytest.mark.parametrize(
    ("node_list", "node_count", "expected"),
    [("node[1-2]", 2, "node1:61447"), ("debian1", 1, "debian1:61447")],
)
def test_the_detected_address_is_the_bind_address(
    node_list, node_count, expected, initialize_calls, monkeypatch
):
    set_slurm_cluster(monkeypatch, node_list, node_count)
    hosts.join()
    options = {"cluster_detection_method": None, "coordinator_bind_address": expected}
    assert initialize_calls == [((expected, 2, 1), options)]


def test_a_name_that_resolves_to_loopback_needs_an_override(initialize_calls, monkeypatch):
    set_slurm_cluster(monkeypatch, "debian[1-2]", 2)
    with pytest.raises(UserError, match="debian1 resolves to the loopback address 127.0.1.1"):
        hosts.join()
    monkeypatch.setenv("JAX_COORDINATOR_ADDRESS", "10.0.0.5:99")
    hosts.join()
    monkeypatch.delenv("JAX_COORDINATOR_ADDRESS")
    monkeypatch.setenv("JAX_COORDINATOR_BIND_ADDRESS", "[::]:61447")
    hosts.join()
    bound = [options["coordinator_bind_address"] for _, options in initialize_calls]
    assert bound == ["10.0.0.5:99", "[::]:61447"]


def test_distributed_without_a_cluster_is_refused(initialize_calls, monkeypatch):
    set_slurm_cluster(monkeypatch, "node1", 1)
    monkeypatch.delenv("SLURM_PROCID")
    with pytest.raises(UserError, match="found no Cloud TPU slice or Slurm job"):
        hosts.join()


@pytest.mark.parametrize(
    ("address", "message"),
    [
        ("node1", "must be HOST:PORT"),
        ("node1:70000", "must be HOST:PORT"),
        ("0.0.0.0:99", "is every interface"),
        ("debian1:99", "use localhost"),
        ("unknown:99", "does not resolve"),
    ],
)
def test_an_unusable_address_is_refused(address, message):
    with pytest.raises(UserError, match=message):
        choose_bind_address(address, 2, 0)


def test_a_port_in_use_is_refused():
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"127.0.0.1:{server.getsockname()[1]}"
        with pytest.raises(UserError, match="cannot listen on .* already in use"):
            choose_bind_address(address, 2, 0)


def test_the_real_coordinator_listens_on_the_given_address_only():
    port = int(free_address().rpartition(":")[2])
    program = (
        "from coatt_jax.devices import hosts; "
        f"hosts.join('localhost:{port}', 1, 0, 'cpu'); print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", program], cwd=ROOT, **pipes) as process:
        try:
            assert process.stdout.readline()
            connections = psutil.Process(process.pid).net_connections("tcp")
        finally:
            process.kill()
    ips = {c.laddr.ip for c in connections if c.status == "LISTEN" and c.laddr.port == port}
    assert ips and ips <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}
