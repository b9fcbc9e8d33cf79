"""The side `jax`: a workload, and a table of functions to compile."""
