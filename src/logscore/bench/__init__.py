"""Workloads, their NumPy twins and a timer, shared by `logscore bench`, asv and the peer comparison."""
