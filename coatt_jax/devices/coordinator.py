"""The address of JAX's coordination service, which has no authentication."""

import ipaddress
import os
import re
import socket

from coatt_jax.errors import UserError

DETECTION_TIMEOUT_SECONDS = 300  # The default of `jax.distributed.initialize`.
_BIND_VARIABLE = "JAX_COORDINATOR_BIND_ADDRESS"
_ADDRESS = re.compile(r"(?:\[(?P<ipv6>[^\]]+)\]|(?P<name>[^:\[\]]+)):(?P<port>[0-9]{1,5})")


def detect_cluster() -> tuple[str, int, int]:
    """The coordinator's address, the process count and this process's index, as JAX detects them.

    JAX has no public function that returns them before it opens the port.
    """
    from jax._src.clusters import ClusterEnv

    address, process_count, process_id, _ = ClusterEnv.auto_detect_unset_distributed_params(
        os.environ.get("JAX_COORDINATOR_ADDRESS") or None,
        *(None,) * 4,
        DETECTION_TIMEOUT_SECONDS,
    )
    if address is None or process_count is None or process_id is None:
        raise UserError(
            "--distributed found no Cloud TPU slice or Slurm job. Start it with srun, or give "
            "--coordinator=HOST:PORT, --processes=N and --process_id=I."
        )
    return address, process_count, process_id


def choose_bind_address(address: str, process_count: int, process_id: int) -> str:
    """`address` itself, unless the environment overrides it. JAX's default is every interface."""
    match = _ADDRESS.fullmatch(address)
    if not match or not 0 < int(match["port"]) < 1 << 16:
        raise UserError(f"The coordinator's address must be HOST:PORT, not {address!r}.")
    if override := os.environ.get(_BIND_VARIABLE):
        return override
    host, port = match["ipv6"] or match["name"], int(match["port"])
    ips = _resolve_host(host)
    if any(ip.is_unspecified for ip in ips):
        raise UserError(f"{address} is every interface. Give one address of process 0's host.")
    is_alias = host != "localhost" and host not in map(str, ips)
    is_single_host = process_count == 1 or os.environ.get("SLURM_STEP_NUM_NODES") == "1"
    if ips and all(ip.is_loopback for ip in ips) and is_alias and not is_single_host:
        raise UserError(
            f"The coordinator's name {host} resolves to the loopback address {ips[0]} on this "
            "host, which other hosts cannot reach. Give every process its IP address, in "
            "--coordinator or, with --distributed, in JAX_COORDINATOR_ADDRESS=IP:PORT; or correct "
            "/etc/hosts. If all processes run on this host, use localhost."
        )
    if process_id == 0:
        _require_bindable(address, [(str(ip), port) for ip in ips])
    return address


def _resolve_host(host: str) -> list[ipaddress.IPv4Address | ipaddress.IPv6Address]:
    """Empty for an unknown name: a process may start before the coordinator's DNS record exists."""
    try:
        records = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except (socket.gaierror, UnicodeError):
        return []
    return [ipaddress.ip_address(record[4][0]) for record in records]


def _require_bindable(address: str, endpoints: list[tuple[str, int]]) -> None:
    """gRPC needs one of `endpoints`, and JAX does not turn a failed bind into an exception."""
    cause = "the name does not resolve"
    for endpoint in endpoints:
        family = socket.AF_INET6 if ":" in endpoint[0] else socket.AF_INET
        try:
            socket.create_server(endpoint, family=family).close()
            return
        except OSError as error:
            cause = os.strerror(error.errno or 0)
    raise UserError(
        f"Process 0 cannot listen on {address}: {cause}. Give an address of its host and a free "
        f"port. Behind NAT, set {_BIND_VARIABLE}=LOCAL_IP:PORT."
    )
