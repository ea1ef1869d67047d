"""Which kind of device computes. Left alone, JAX falls back to the CPU if an accelerator fails."""

import importlib.metadata
import importlib.util
import pkgutil

from coatt_jax.errors import UserError

_REMEDIES = {
    "gpu": "`nvidia-smi` should list a GPU. `.[cuda13]` needs driver 580 or newer, and `.[cuda12]` "
    "525; install only one of them.",
    "tpu": "A TPU needs `.[tpu]`, and serves one process at a time.",
}


def installed_plugins() -> list[str]:
    """The packages through which JAX reaches an accelerator, found as JAX finds them."""
    namespace = importlib.util.find_spec("jax_plugins")
    folders = list(namespace.submodule_search_locations or ()) if namespace else []
    names = {module.name for module in pkgutil.iter_modules(folders, "jax_plugins.")}
    names |= {point.value for point in importlib.metadata.entry_points(group="jax_plugins")}
    return sorted(names) + ["libtpu"] * bool(importlib.util.find_spec("libtpu"))


def require(device: str) -> str:
    """Starts JAX on `device`, or for "auto" on any accelerator that it was installed for.

    Returns the devices in words. Several hosts must have been joined first.
    """
    import jax

    if device == "cpu":
        jax.config.update("jax_platforms", "cpu")
    plugins = installed_plugins() if device == "auto" and not jax.config.jax_platforms else []
    wanted = ("tpu" if plugins == ["libtpu"] else "gpu") if plugins else device
    try:
        found = jax.default_backend()
        if found == "cpu" and wanted in _REMEDIES:
            jax.devices(wanted)  # Raises with JAX's own account of why there are none.
    except RuntimeError as error:
        asked = f"{' and '.join(plugins)} is installed" if plugins else f"device is {device}"
        raise UserError(
            f"{asked}, but JAX cannot use an accelerator: {str(error)[:500]}\n"
            f"{_REMEDIES.get(wanted, '')} To run on the CPU, add --config.device=cpu."
        ) from error
    if device not in ("auto", found):
        raise UserError(
            f"device is {device}, but JAX has started on a {found.upper()}. "
            f"Set JAX_PLATFORMS={device} before Python starts, or change --config.device."
        )
    return f"{jax.device_count()} × {jax.local_devices()[0].device_kind}"
