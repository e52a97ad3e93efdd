"""What a zone's member plants through a namespace outside the zone, to bring it back later."""

import pytest

from claimkeeper.rules.routes import messages
from claimkeeper.rules.routes.rivals import Rivals
from tests.support import ownership_model as model
from tests.support.ownership_model import Thing
from tests.support.ownership_stage import TEAMS, VICTIM, WWW, ZONE, Stage
from tests.support.ownership_writes import CLAIM, CLUSTER_CLAIM

INNER, DEEP = "*.x.a.com", "z.x.a.com"
NAMES = [ZONE, WWW, INNER, DEEP]


def claim_of_the_member(hostname, *shared_with):
    return Thing(CLAIM, "left", "door", (hostname,), {"sharedWith": {"namespaces": shared_with}})


def planted(lent, kind, hostname, seed=0):
    """`left` has let `right` in, and shut it out again. Returns the stage and the plant."""
    stage, plant = (
        Stage(seed, NAMES),
        Thing(kind, "right", "plant", (hostname,), named=("left/door",)),
    )
    members = {"sharedWith": {"namespaces": ["left", VICTIM]}}
    stage.put(Thing(CLUSTER_CLAIM, "", "zone", (ZONE,), members))
    steps = claim_of_the_member(lent, "right"), plant, claim_of_the_member(lent)
    assert all(map(stage.apply, steps))
    return stage, plant


@pytest.mark.parametrize("wanted_by", ["Ingress", CLAIM])
@pytest.mark.parametrize(
    ("kind", "hostname", "wanted", "cause"),
    [
        (CLAIM, WWW, WWW, "claimed"),
        (CLAIM, INNER, DEEP, "claimed"),
        (CLAIM, DEEP, INNER, "claimed"),
        ("Ingress", WWW, WWW, "taken"),
        ("Ingress", INNER, DEEP, "covered"),
        ("Ingress", ZONE, WWW, "covered"),
        ("Ingress", DEEP, INNER, "covers"),
    ],
)
def test_what_a_fellow_members_edit_could_revive_is_in_the_way(
    kind, hostname, wanted, cause, wanted_by
):
    stage, plant = planted(ZONE, kind, hostname)
    new = Thing(wanted_by, VICTIM, "site", (wanted,))
    found = stage.judge(new)[wanted]
    assert found.cause == model.causes(stage.things, new)[wanted] == cause
    assert ("could bring back" in messages.refusal(found)) == (kind == CLAIM)
    assert stage.apply(Thing(wanted_by, VICTIM, "other", ("y.a.com",))) == (hostname != ZONE)
    stage.delete(plant)
    assert stage.apply(new)


@pytest.mark.parametrize("kind", ["Ingress", CLAIM])
@pytest.mark.parametrize("lent", [ZONE, INNER])
def test_without_the_members_claim_the_name_is_free_and_that_claim_cannot_return(lent, kind):
    stage, _ = planted(lent, kind, DEEP)
    stage.delete(claim_of_the_member(lent))
    assert stage.apply(Thing("Ingress", VICTIM, "site", (DEEP,)))
    assert not any(stage.apply(claim_of_the_member(one, "right")) for one in (ZONE, INNER, DEEP))


@pytest.mark.parametrize("kind", ["Ingress", CLAIM])
def test_what_a_lender_has_shut_out_keeps_nothing_from_the_lender(kind):
    stage, _ = planted(ZONE, kind, WWW)
    assert stage.apply(Thing("Ingress", "left", "site", (WWW,)))


def rivals_by_right(stage):
    """Others' objects on the victim's names that the claims allow, but for claims on the zone."""
    world = model.World(stage.things)
    uses = [(name, one) for one in stage.things if one.namespace for name in one.hostnames]
    own = [name for name, one in uses if one.namespace == VICTIM]
    return [
        one
        for name, one in uses
        if one.namespace != VICTIM
        and any(model.reaches(name, mine) or model.reaches(mine, name) for mine in own)
        and (
            name != ZONE and world.in_force(one, name)
            if one.is_claim
            else world._admitting(world.deciding(name), one.namespace, name)
        )
    ]


def try_histories(histories):
    for seed in range(histories):
        stage, _ = planted(ZONE, CLAIM, "y.a.com", seed)
        random = stage.random
        for _ in range(30):
            stage.perhaps_delete(TEAMS)
            if (namespace := random.choice([*TEAMS, "left"])) == VICTIM:
                new = stage.something(VICTIM, [], but=[ZONE])
            elif namespace == "left" and random.random() < 0.7:
                new = claim_of_the_member(ZONE, *random.choice([[], ["right"]]))
            else:
                new = stage.something(namespace, TEAMS, oddities=0)
            if "b.com" not in new.hostnames:
                stage.apply(new)
            assert rivals_by_right(stage) == [], stage


@pytest.mark.parametrize("histories", [60, pytest.param(3000, marks=pytest.mark.soak)])
def test_no_history_lets_an_outsider_back_onto_a_members_name(histories):
    try_histories(histories)


def test_one_does_if_what_is_shut_out_is_in_nobodys_way(monkeypatch):
    monkeypatch.setattr(Rivals, "_can_revive", lambda *_: False)
    with pytest.raises(AssertionError, match=r"seed \d"):
        try_histories(3000)
