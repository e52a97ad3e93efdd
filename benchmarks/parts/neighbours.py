"""What the costliest writes of other namespaces do to a bystander, and to two replicas."""

from benchmarks import bystander
from benchmarks.bench import Bench
from benchmarks.bystander import MEBIBYTES, SLOWDOWN
from benchmarks.figures import Findings
from benchmarks.scenes import SCENES
from benchmarks.stage import Setup
from tests.support.api import Api
from tests.support.replicas import bypassed


def measure(bench: Bench, found: Findings) -> None:
    (stage,) = bench.stages(Setup(bench.plan.domains[0], replicas=2, with_routes=True))
    bystander.prepare(stage)
    played = {}
    for scene in SCENES:
        if bench.plan.quick:
            scene = scene._replace(size=0.05, namespaces=min(scene.namespaces, 3))
        bench.say(f"Beside {scene.title}")
        played[scene] = found.detail[scene.name] = bystander.play(stage, scene)
        bench.say(str(played[scene]))

    turns = [seen["beside"] for seen in played.values()]
    found.wrong_answers = sum(sum(seen["quiet"]["lost"].values()) for seen in played.values())
    lost = sum(sum(turn["lost"].values()) for turn in turns)
    found.add(f"A bystander's writes lost beside {len(turns)} costly neighbours", lost, at_most=0)
    unready = sum(not turn["stayed_ready"] for turn in turns)
    found.add("Neighbours that made a replica unready", unready, at_most=0)
    peak = bystander.peak_mebibytes(stage)
    found.add("A replica's peak memory", peak, "MiB", at_most=MEBIBYTES)

    # The target does not apply where the API server misses it without claimkeeper too.
    ours = {scene: max(seen["ratios"].values()) for scene, seen in played.items()}
    with Api(stage.box.environment()) as api, bypassed(stage.box, api):
        for scene in [scene for scene, ratio in ours.items() if ratio > SLOWDOWN]:
            bench.say(f"Without the webhooks, beside {scene.title}")
            control = bystander.play(stage, scene._replace(name=f"{scene.name}-unjudged"))
            found.detail[f"{scene.name}, without the webhooks"] = control
            if max(control["ratios"].values()) > SLOWDOWN:
                del ours[scene]
    what = "The bystander's p50 over its quiet p50, beside the worst of them"
    found.add(what, max(ours.values(), default=0), at_most=SLOWDOWN)
    found.add(
        "Neighbours not counted there, being as costly without claimkeeper", len(played) - len(ours)
    )
