"""Models as mathematical programs, for HiGHS to solve exactly or for use in Pyomo."""
