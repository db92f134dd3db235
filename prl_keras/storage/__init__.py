"""What is kept on disk: folders, their identity, checkpoints, results, and older formats."""
