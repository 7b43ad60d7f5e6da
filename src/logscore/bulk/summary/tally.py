"""The compiled tally, in the kernels' instruction set. Its source is tally_parts/tally.pxi."""

from importlib import import_module

from logscore._driver.dispatch import ISA

globals().update((name, each) for name, each in vars(import_module(f"{__name__}_{ISA}")).items() if name[0] != "_")
