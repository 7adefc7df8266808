"""Name, find and load the machine code of kernels. Nothing here imports Numba."""
