"""The structural causal model: the effects and the fitted unknowns, with their checks."""
