"""Accuracy against labels. A task's module has its name, and names its class `METRIC`."""
