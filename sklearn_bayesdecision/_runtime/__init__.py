"""Chunks, threads and memory limits."""
