"""The paper's baselines, experiment grids and SimPLe. The product never imports this."""
