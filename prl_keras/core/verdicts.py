"""The words for a verdict, which statistics gives and reports count."""

HOLDS, FAILS, UNDECIDED = "holds", "doesn't hold", "undecided"
