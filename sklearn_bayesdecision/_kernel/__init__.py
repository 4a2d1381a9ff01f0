"""The Parzen rule, and the sampling and scaling that kernel models share."""
