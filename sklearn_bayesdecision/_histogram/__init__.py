"""Naive Bayes on histograms."""
