"""The checks of `diagnose`. Each module yields the findings of one kind."""

#: The chance that a test cries wolf on clean data. With about ten tests, one fit in fifty gets a false alarm.
FALSE_ALARMS = 0.002
#: Less than this share of y's standard deviation is no noise: few measurements have more digits.
NOISE_FREE = 1e-3
#: A rival model is fitted to at most this many rows, which takes a second or two.
RIVAL_ROWS = 400
