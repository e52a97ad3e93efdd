"""The parts of a run. Each can run alone, and the first line of its docstring is its help."""

from benchmarks.parts import (
    chains,
    check,
    claims,
    floods,
    hoards,
    latency,
    listing,
    neighbours,
    replicas,
    services,
    sizes,
    status,
)

# In the order that they run. The first four share a cluster.
PARTS = {
    "latency": latency,
    "status": status,
    "chains": chains,
    "floods": floods,
    "replicas": replicas,
    "sizes": sizes,
    "claims": claims,
    "listing": listing,
    "services": services,
    "neighbours": neighbours,
    "hoards": hoards,
    "check": check,
}
