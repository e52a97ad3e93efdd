"""The parts of a run. Each can run alone, and the first line of its docstring is its help."""

from benchmarks.parts import (
    chains,
    check,
    claims,
    floods,
    latency,
    neighbours,
    replicas,
    routes,
    sizes,
    status,
    upgrade,
)

# In the order that they run. Those up to `sizes` share a cluster, which `sizes` leaves unusable.
PARTS = {
    "latency": latency,
    "status": status,
    "replicas": replicas,
    "chains": chains,
    "floods": floods,
    "sizes": sizes,
    "routes": routes,
    "claims": claims,
    "upgrade": upgrade,
    "neighbours": neighbours,
    "check": check,
}
