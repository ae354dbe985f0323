"""Thin PyTensor Ops around the kernels."""
