"""The measures of formulas/clipped.pxi, for logscore.compat."""
from logscore._kernels.job cimport CLIPPED_BINARY, CLIPPED_INDICATORS, CLIPPED_LABELS

from logscore._driver.driver import Measure

of_binary = Measure(CLIPPED_BINARY, "y", "pred")
of_labels = Measure(CLIPPED_LABELS, "y", "pred")  # y must be broadcast to the shape of pred
of_indicators = Measure(CLIPPED_INDICATORS, "p", "q")
