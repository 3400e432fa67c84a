"""Training models in PyTorch. Each kind ends in a bundle made by `split`."""
