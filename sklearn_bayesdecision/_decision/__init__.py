"""From scores to posteriors, labels and costs, once for all models."""
