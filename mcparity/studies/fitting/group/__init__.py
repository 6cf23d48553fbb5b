"""Fit a group model: by MCMC, or by maximising its marginal likelihood."""
