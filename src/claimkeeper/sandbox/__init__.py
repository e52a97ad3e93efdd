"""A real control plane on loopback, with the chart installed."""


class SandboxError(Exception):
    """The sandbox cannot start or go on. The message says why."""
