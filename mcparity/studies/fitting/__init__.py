"""Fit the built-in models to data: MLE, MAP and MCMC, one subject at a time."""
