from logscore._kernels.driver import Measure

of_binary: Measure
of_labels: Measure
of_indicators: Measure
