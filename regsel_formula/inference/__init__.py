"""Tests, analysis of variance, marginal means and diagnostics: functions of an Estimate or its Residuals."""
