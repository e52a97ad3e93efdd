"""The members of one zone race for a name, on two replicas."""

import pytest

from tests.cluster.test_route_races import assert_both_replicas_took_part, decided
from tests.support.api import at_once, in_parallel, retried
from tests.support.hostname_claims import cause_in, claim
from tests.support.objects import unique
from tests.support.routes import CLAIMS, ROUTE_KINDS, admit, new_hostname, route


@pytest.fixture(scope="module")
def sandbox(route_sandbox):
    return route_sandbox


@pytest.mark.parametrize("is_the_clusters", [True, False], ids=["the cluster's", "a team's"])
def test_six_members_who_race_for_a_name_have_one_winner_in_each_of_forty_rounds(
    box, api, is_the_clusters
):
    members, zone, name = [api.namespace() for _ in range(6)], new_hostname(), unique("zone")
    owner = "" if is_the_clusters else api.namespace()
    admit(api, claim(owner, name, f"*.{zone}", sharedWith=members))
    consent = {"annotations": {CLAIMS: f"{owner}/{name}"}} if owner else {}
    before = decided(box, outcome="refused")

    def race(number):
        """In every third round, one member writes a HostnameClaim instead of a route."""
        host, name = f"r{number}.{zone}", f"r{number}"
        kinds = [ROUTE_KINDS[(number + n) % 4] for n in range(6)]
        writes = [route(kind, at, name, host) for kind, at in zip(kinds, members, strict=True)]
        if number % 3 == 0:
            which = number // 3 % 6
            writes[which] = claim(members[which], name, host)
        for write in writes:
            write["metadata"] |= consent
        replies = at_once(lambda write: retried(lambda: api.create(write)), writes)
        assert [reply.ok for reply in replies].count(True) == 1
        assert {cause_in(one.refusal()) for one in replies if not one.ok} <= {"taken", "claimed"}
        assert [api.get(write) is not None for write in writes] == [one.ok for one in replies]

    in_parallel(race, range(40), clients=4)
    assert_both_replicas_took_part(box, before, outcome="refused")
