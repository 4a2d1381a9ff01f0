"""Blocks of images, their features, and the segmenter."""
