"""The Python contestants: PyTorch, JAX, NumPy and ONNX Runtime."""
