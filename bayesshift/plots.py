"""Plots of any `BetaFamily`. A posterior's plots are its `plot` methods."""

from bayesshift.report.beta import beta_calibration, beta_classes, beta_roc, beta_split

__all__ = ["beta_calibration", "beta_classes", "beta_roc", "beta_split"]
