"""The few primitives that have a form for a CPU or a GPU, each beside its plain form.

`devices.tuning` has the switch. `python -m benchmarks.kernels` measures what each CPU form gains,
and `python -m benchmarks.gpu_compile` counts the GPU's launches and bytes.
"""
