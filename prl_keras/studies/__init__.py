"""Many runs in one folder: grids of settings and seeds, and the comparisons between their methods."""
