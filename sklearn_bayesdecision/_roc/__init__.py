"""ROC curves, their statistics, and the transformer."""
