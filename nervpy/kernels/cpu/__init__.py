"""Numba kernels for float32. They use LLVM's generic vectors, so they are tied to no instruction set."""
