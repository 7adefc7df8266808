"""Compile kernels with Numba and LLVM. This is imported only if there is something to compile."""
