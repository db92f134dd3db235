"""From files to batches: sources, manipulations, and the `Task` that joins them."""
