"""The numbers by which Python tells the loops what to do. This needs no Numba."""

from enum import IntEnum

#: What a routine writes after its value. A GP's terms are its jitter and the rows' cavities.
Want = IntEnum("Want", "NOTHING GRADIENT TERMS")
Criterion = IntEnum("Criterion", "nle nlp_loo mse_loo")
Profile = IntEnum("Profile", "SE MATERN12 MATERN32 MATERN52 IDENTITY")
#: The tape's operations, named as NumPy's and SciPy's ufuncs. Truth is 1.0 or 0.0, and KEEP is a if b else 0.
Op = IntEnum(
    "Op",
    "ADD SUBTRACT MULTIPLY DIVIDE EXP LOG EXPM1 LOG1P EXPREL LOGADDEXP SQRT POWER SIN COS TANH ERF ERFC "
    "LESS LESS_EQUAL EQUAL KEEP",
)
#: A chain's counters: the steps that it may still take, those that each draw earns it, and the draws so far.
#: A chain that overdraws earns no more, so it does not matter when that is noticed.
CREDIT, EARNED, DRAWN = range(3)
