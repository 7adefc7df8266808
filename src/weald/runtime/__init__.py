"""What every kernel stands on: the compile policy, threads, intrinsics and random streams."""
