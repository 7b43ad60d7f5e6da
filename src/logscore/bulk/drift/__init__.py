"""Counts two unpaired samples in the same bins, and measures how far apart they are."""
