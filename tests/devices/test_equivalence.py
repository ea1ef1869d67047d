"""At batch 300, which 8 does not divide, the devices change nothing but rounding."""

import numpy as np
import pytest

from tests.cli import finish, free_address, start


def probe(output, *cluster, devices):
    return start(output, *cluster, devices=devices, module="tests.devices.probe")


@pytest.fixture(scope="module")
def one_device(tmp_path_factory):
    output = tmp_path_factory.mktemp("probe") / "one.npz"
    finish(probe(output, devices=1))
    return np.load(output)


def assert_same(found, expected):
    for name in found:
        kind = name.partition("_")[0]
        if kind == "answers":
            np.testing.assert_array_equal(found[name], expected["answers_stream"])
        elif kind != "read":
            np.testing.assert_allclose(
                found[name], expected[f"{kind}_stream"], rtol=1e-4, atol=1e-6
            )
    np.testing.assert_array_equal(found["gradients_device"], found["gradients_stream"])


def test_eight_devices_and_pmap(one_device, tmp_path):
    finish(probe(tmp_path / "eight.npz", devices=8))
    found = np.load(tmp_path / "eight.npz")
    assert "gradients_pmap" in found and len(set(found["answers_device"])) > 1
    assert_same(found, one_device)


@pytest.mark.slow
def test_two_processes_each_reading_their_share(one_device, tmp_path):
    address = free_address()
    for process in [probe(tmp_path / f"{i}.npz", address, 2, i, devices=2) for i in range(2)]:
        finish(process)
    first, second = (np.load(tmp_path / f"{i}.npz") for i in range(2))
    assert_same(first, one_device)
    assert_same(second, one_device)
    assert not set(first["read_device"]) & set(second["read_device"])
    assert len(set(first["read_stream"]) & set(second["read_stream"])) <= 1
