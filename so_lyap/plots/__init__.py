"""Figures and the report. This package draws results, and computes none."""
