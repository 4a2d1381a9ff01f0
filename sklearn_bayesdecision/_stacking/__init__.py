"""StackedBayes: from a table as it comes, through five members, to one pooled posterior."""
