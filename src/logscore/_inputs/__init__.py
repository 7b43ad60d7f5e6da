"""Reads what callers hold (arrays, tensors, frames, labels), and says which column is which class."""
