"""Compiled code: the driver, and one kernel module per instruction set and precision."""
