"""Least squares, for classes and for regression."""
