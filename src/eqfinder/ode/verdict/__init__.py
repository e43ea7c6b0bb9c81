"""Whether fitted equations describe a record, and what else to doubt."""
