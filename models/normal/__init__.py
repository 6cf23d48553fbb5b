"""The normal model: measurements with an unknown mean `mu` and sd `sigma`."""
