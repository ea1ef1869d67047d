"""The programs that a TPU or a GPU would be given."""

import functools
import math
import re
from unittest import mock

import jax
import numpy as np
import pytest
from jax.sharding import AbstractMesh, AxisType, NamedSharding

from coatt_jax.devices import mesh as mesh_module
from coatt_jax.devices import tuning
from coatt_jax.devices.mesh import AXIS, SPLIT, WHOLE, on_each_device
from coatt_jax.inference.evaluation import eval_step
from coatt_jax.pipeline.batches import training_dealer
from coatt_jax.pipeline.resident import Resident
from tests.training.test_step import setup

BACKENDS = {"cpu": "cpu", "cuda": "gpu", "tpu": "tpu"}


def lowered(platform, devices, settings, resident=True, steps=("train", "eval")):
    """Each step's StableHLO."""
    learner, plan, features = setup("bfloat16", **{"model.dropout": 0.5, **settings})
    mesh = AbstractMesh((devices,), (AXIS,), (AxisType.Auto,))

    def placed(tree, spec):
        outline = functools.partial(jax.ShapeDtypeStruct, sharding=NamedSharding(mesh, spec))
        return jax.tree.map(lambda x: outline(x.shape, x.dtype), tree)

    shares = training_dealer(plan, devices, BACKENDS[platform]).deal(0, range(devices))
    batch = jax.tree.map(lambda *parts: np.concatenate(parts), *shares)
    store = Resident.outline(features, len(features), mesh) if resident else None
    batch = batch if resident else batch._replace(images=features.read(batch.images))
    state = jax.eval_shape(lambda: learner.initial_state(features.shape[1:]))
    known = {
        "train": (learner.step, state),
        "eval": (functools.partial(eval_step, learner.model), state.variables),
    }
    for step, first in map(known.get, steps):
        with mock.patch.object(mesh_module, "get_platform", lambda _: BACKENDS[platform]):
            program = on_each_device(step, mesh)
        unchecked = [jax.export.DisabledSafetyCheck.custom_call("LayoutConstraint")]
        export = jax.export.export(program, platforms=[platform], disabled_checks=unchecked)
        exported = export(placed(first, WHOLE), placed(batch, SPLIT), store)
        assert (exported.platforms, exported.nr_devices) == ((platform,), devices)
        yield exported.mlir_module()


@pytest.fixture
def watch(monkeypatch):
    """The platforms whose kernel forms were traced, and the options given to the compiler."""
    seen, jit, call = {"platforms": set(), "options": []}, jax.jit, tuning.Kernel.__call__

    def kernel(self, *arguments):
        seen["platforms"].add(tuning.kernel_platform.value)
        return call(self, *arguments)

    def watched(*arguments, **options):
        seen["options"] += options.get("compiler_options") or ()
        return jit(*arguments, **options)

    monkeypatch.setattr(tuning.Kernel, "__call__", kernel)
    monkeypatch.setattr(jax, "jit", watched)
    return seen


@pytest.mark.parametrize(
    ("settings", "resident"),
    [
        ({"model.attention": "alternating"}, True),
        ({"model.attention": "parallel"}, False),
        ({"model.name": "abc_cnn"}, True),
        ({"model.name": "grounded", "model.members": 2}, True),
    ],
    ids=["alternating", "parallel", "abc_cnn", "grounded"],
)
def test_a_tpu_gets_the_plain_forms_and_no_host_callback(settings, resident, watch):
    for program in lowered("tpu", 8, settings, resident):
        assert not re.search("barrier|LayoutConstraint|callback|infeed|outfeed|send|recv", program)
        assert ("all_to_all" in program) == resident
    assert watch == {"platforms": {None, "tpu"}, "options": []}  # None is for initialisation.


@pytest.mark.parametrize(("platform", "backend"), [("cpu", "cpu"), ("cuda", "gpu")])
def test_other_platforms_get_their_own_forms_and_compiler_options(platform, backend, watch):
    (program,) = lowered(platform, 8, {"model.name": "lstm_qi"}, steps=["train"])
    assert "optimization_barrier" in program and "all_to_all" in program
    assert not re.search("callback|infeed|outfeed|send|recv", program)
    assert watch == {"platforms": {None, backend}, "options": [*tuning.COMPILER_OPTIONS[backend]]}


@pytest.mark.parametrize("devices", [2, 8])
def test_each_resident_row_is_sent_once(devices):
    settings = {"model.name": "lstm_qi", "train.share_images": False}
    (program,) = lowered("tpu", devices, settings, steps=["eval"])
    (shape,) = re.findall(r"all_to_all.*-> tensor<([\dx]+)xbf16>", program)
    assert devices * math.prod(map(int, shape.split("x"))) == 40 * 4 * 6
    assert "reduce_scatter" not in program
