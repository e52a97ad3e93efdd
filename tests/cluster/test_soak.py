import pytest

from tests.support.api import in_parallel
from tests.support.audit import violations
from tests.support.objects import consumer, domain, unique, worker
from tests.support.replicas import metric

CYCLES, STEP = 34_000, 2_000
# Until then caches fill, and connections are still being added.
WARM_UP = 20_000
# Remembering even 300 bytes of each cycle after the warm-up would exceed this.
MAX_GROWTH_MIB = 4


@pytest.mark.soak
def test_memory_stays_flat_over_create_update_and_delete_cycles(box, api):
    namespaces = [api.namespace(unique("tenant")) for _ in range(4)]
    api.store(*map(worker, namespaces))

    def cycle(number):
        ns, name = namespaces[number // 2 % 4], f"n{number}"
        if number % 2:
            manifest = domain(ns, name, f"{name}.Example.com")
            change = {"hostname": f"{name}.example.org"}
        else:
            manifest, change = consumer(ns, name, name, "parked"), {"queue": {"name": f"{name}-b"}}
        api.store(manifest)
        api.patch(manifest, {"spec": change}).stored()
        api.delete(manifest).stored()

    readings = []
    for start in range(0, CYCLES, STEP):
        in_parallel(cycle, range(start, start + STEP))
        readings.append(
            [metric(p, "process_resident_memory_bytes") / 2**20 for p in box.node.replicas]
        )
        print(f"{start + STEP:6} cycles:", *(f"{mebibytes:.1f} MiB" for mebibytes in readings[-1]))

    warm = readings[WARM_UP // STEP - 1]
    assert (
        max(last - first for first, last in zip(warm, readings[-1], strict=True)) < MAX_GROWTH_MIB
    )
    assert [pod.starts for pod in box.node.replicas] == [1, 1]
    assert violations(api) == []
