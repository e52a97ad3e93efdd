"""The steps for random changes between two clean states, replayed against a model of the rules."""

from itertools import groupby, permutations

from hypothesis import given, settings
from hypothesis import strategies as st

from claimkeeper.manifests.judge.inventory import Inventory
from claimkeeper.manifests.judge.judging import judge
from claimkeeper.manifests.read.records import Record
from claimkeeper.manifests.text.findings import Rule
from claimkeeper.rules.takoform.tenancy import Tenancy
from tests.support.objects import CONSUMER, DOMAIN

NAMES, SUBJECTS = "pqrs", "abcde"


@st.composite
def states(draw):
    """By name: a subject, and perhaps a dead-letter queue that comes later, so no cycle."""
    order = draw(st.permutations(SUBJECTS))
    positions = draw(st.permutations(range(len(SUBJECTS))))
    return {
        name: (order[at], draw(st.sampled_from([*order[at + 1 :], None])))
        for name, at in zip(NAMES, positions, strict=False)
    }


def is_clean(state):
    onward = dict(state.values())
    ends = list(onward)
    for _ in SUBJECTS:
        ends = [onward.get(queue) for queue in ends]
    return len(onward) == len(state) and not any(ends)


def warnings(kind, before, after):
    def entries(state, file):
        return [Record(kind, "a", name, file, None, *claim) for name, claim in state.items()]

    inventory = Inventory(Tenancy(single=True), files=1)
    inventory.records = {one.identity: one for one in entries(after, "a.yaml")}
    inventory.lay_over([Record("Namespace", "", "a", None, None), *entries(before, None)], [])
    judge(inventory)
    assert {one.rule for one in inventory.findings} <= {Rule.ORDER}
    return inventory.findings


def in_any_order(state, writes):
    for order in permutations(writes):
        now = dict(state)
        for name in order:
            now = {key: claim for key, claim in (now | {name: writes[name]}).items() if claim}
            if not is_clean(now):
                return None
    return now


@settings(max_examples=300)
@given(st.sampled_from([DOMAIN, CONSUMER]), states(), states(), st.sets(st.sampled_from(NAMES)))
def test_each_step_passes_in_any_order_and_a_warning_is_never_idle(kind, before, after, new):
    if kind == DOMAIN:
        before, after = ({k: (v[0], None) for k, v in one.items()} for one in (before, after))
    state = before = {name: claim for name, claim in before.items() if name not in new}
    found = warnings(kind, before, after)
    assert bool(found) == (in_any_order(before, after) is None)

    sides = [(int(one.role.split()[-1]), one) for warning in found for one in warning.related]
    involved = {side.about.name for _, side in sides}
    state = in_any_order(state, {name: after[name] for name in after if name not in involved})
    for _, step in groupby(sorted(sides, key=lambda one: one[0]), key=lambda one: one[0]):
        writes = {}
        for _, side in step:
            name = side.about.name
            writes[name] = {
                "is applied": after[name],
                "is deleted": None,
                "moves to a spare hostname": (f"spare-{name}", None),
                "loses its deadLetterQueue": (after[name][0], None),
            }[side.role.partition(" in step")[0]]
        assert (state := in_any_order(state, writes)) is not None, (writes, sides)
    assert state == after
