"""docs/reference/models.md stays true to the modules."""

import re
from pathlib import Path

from coatt_jax import models
from coatt_jax.config.defaults import defaults

PAGE = (Path(__file__).parents[2] / "docs/reference/models.md").read_text(encoding="utf-8")


def test_the_example_runs():
    (example,) = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
    names = {}
    exec(example, names)
    assert isinstance(names["output"], models.Output)


def test_the_config_keys_that_it_names_exist():
    keys = re.findall(r"`(model|train|features)\.(\w+)", PAGE)
    config = defaults()
    assert keys and not [key for section, key in keys if key not in config[section]]
