"""Simulated procedures with known truth: airways, a scope and a tracker."""
