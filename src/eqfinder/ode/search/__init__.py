"""The search among models: which to fit, and under which noise and grid (chapters 9 and 12)."""
