"""The way in from PyTorch: ATen ops are recorded as StableHLO while a module runs."""
