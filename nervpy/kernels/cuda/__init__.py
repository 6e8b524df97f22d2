"""Triton kernels for float32 on a GPU, launched from CuPy, with cuBLAS for the large products."""
