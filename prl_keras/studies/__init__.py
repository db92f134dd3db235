"""Runs, grids of runs, and the papers' own studies."""
