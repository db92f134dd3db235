"""The words for a verdict, which statistics gives and reports count."""

#: On a claim.
HOLDS, FAILS, UNDECIDED = "holds", "doesn't hold", "undecided"
#: In place of one, where a number is reported and nothing was claimed.
MEASURED = "measured"
#: On a paired difference, which may be `UNDECIDED` too.
MORE, LESS, NO_DIFFERENCE = "more", "less", "no difference"
#: In place of a verdict on a setting of a study.
NOT_LEARNED, PENDING = "not learned", "pending"
