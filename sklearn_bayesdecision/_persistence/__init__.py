"""The saved form of a model, and the migration of each older format."""
