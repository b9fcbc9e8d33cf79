"""The side `onnxruntime`: a workload, and a table of small graphs.

`compiled` and `meanings` import no framework, and serve the side `jax` too.
"""
