"""The joint fit of one model: its coefficients, the states, the noise and the slack."""
