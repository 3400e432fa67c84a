"""The steps from an ONNX model to checked branches. None of them needs PyTorch."""
