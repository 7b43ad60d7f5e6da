from logscore._driver.driver import Measure

of_binary: Measure
of_labels: Measure
of_indicators: Measure
