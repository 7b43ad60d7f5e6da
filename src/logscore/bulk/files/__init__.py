"""Reads files and data frames into a summary. docs/files.md is the manual."""

from logscore.bulk.files.scoring import summarise

__all__ = ["summarise"]
