"""The one training step, and what goes with it: bookkeeping and export."""
