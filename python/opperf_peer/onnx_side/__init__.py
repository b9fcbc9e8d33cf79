"""The side `onnxruntime`: a workload, and a table of small graphs."""
