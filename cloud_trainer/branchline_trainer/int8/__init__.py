"""A copy of a classifier that computes in 8-bit integers, to answer first."""
