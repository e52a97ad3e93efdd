"""Gives each hostname and queue in a Kubernetes cluster one holder."""

__version__ = "0.4.0"
