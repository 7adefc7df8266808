"""Infrastructure for every layer: compiling kernels, threads, random streams, warnings, files."""
