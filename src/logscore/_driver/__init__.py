"""Checks a call's options and shapes, cuts it into tasks, and runs the kernels on threads."""
