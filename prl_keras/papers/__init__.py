"""The papers' figures: the runs behind each, its table, and a verdict on each claim."""
