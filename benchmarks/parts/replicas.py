"""The throughput of three replicas over that of one."""

from benchmarks import manifests, staging
from benchmarks.bench import Bench
from benchmarks.figures import Findings
from benchmarks.stage import BIG, Setup, Stage
from benchmarks.turns import creates, take_turns


def measure(bench: Bench, found: Findings) -> None:
    """Two clusters take the turns. Scaling one up and down would measure replicas that are cold."""
    plan = bench.plan
    stages = bench.stages(Setup(plan.domains[0]), Setup(plan.domains[0], replicas=3))
    count = plan.rounds * plan.long_turn
    spreads = {"in one tenant": [BIG], f"across {plan.tenants} tenants": stages[0].small}
    for spread, namespaces in spreads.items():
        for stage in stages:
            staging.warm_up(stage, manifests.domain, namespaces)
        one, three = (
            creates(stage, count, namespaces=namespaces, clients=plan.crowd) for stage in stages
        )
        before = _reviews(stages[1])
        take_turns([one, three], plan.rounds)
        found.record([one, three])
        reviews = [now - then for now, then in zip(_reviews(stages[1]), before, strict=True)]
        found.detail[f"reviews by replica, {spread}"] = reviews
        if not all(reviews):
            raise RuntimeError(f"not every replica took part: they answered {reviews} reviews")
        ratio = three.per_second / one.per_second
        found.add(f"**Three replicas** over one: throughput {spread}", ratio, at_least=0.8)


def _reviews(stage: Stage) -> list[int]:
    series = 'claimkeeper_decision_duration_seconds_count{webhook="validate-domain"}'
    return [int(one.get(series, 0)) for one in stage.metrics()]
