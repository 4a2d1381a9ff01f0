"""Displays. matplotlib is imported only when one of them draws."""
