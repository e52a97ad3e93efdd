"""Who receives the requests, behind a real Traefik, without the route rule and then with it."""

import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from tests.support import routes
from tests.support.api import eventually, retried
from tests.support.hostname_claims import cause_in, claim, refused_for
from tests.support.objects import unique
from tests.support.routes import admit, refuse
from tests.traffic.edge import edge
from tests.traffic.ways import WAYS, gateway_route, ingress, ingress_route, tcp_route

# Whatever happens to a test, its requests end by themselves.
_MAX_REQUESTS = 50_000


class Cluster:
    def __init__(self, api, edge):
        self.api, self.edge, self.without_the_rule = api, edge, {}

    def settle(self):
        """Until each of Traefik's providers serves a write that is later than all before it."""
        name = unique("mark")
        hosts = [f"{name}-{n}.test" for n in range(4)]
        admit(
            self.api,
            ingress("blog", name, hosts[0]),
            ingress("blog", f"{name}-nginx", hosts[1], ingressClassName="nginx"),
            ingress_route("blog", name, f"Host(`{hosts[2]}`)"),
            gateway_route(routes.HTTP_ROUTE, "blog", name, hosts[3]),
        )
        for host in hosts:
            self.edge.wait_for("blog", host)

    def answers(self):
        self.settle()
        return {name: self.edge.answer(*way.request) for name, way in WAYS.items()}


@pytest.fixture(scope="module")
def cluster(start_sandbox, tmp_path_factory):
    """Tries every way in with the rule off, clears up, and enforces the rule."""
    with start_sandbox() as (box, api), edge(api, tmp_path_factory.mktemp("traefik")) as front:
        cluster = Cluster(api, front)
        admit(api, *(way.shops for way in WAYS.values()))
        admit(api, *(way.rivals for way in WAYS.values()))
        # A way that stays shut fails its own test, not all of them.
        with suppress(AssertionError):
            eventually(cluster.answers, {name: way.stolen for name, way in WAYS.items()})
        cluster.without_the_rule = cluster.answers()
        for way in WAYS.values():
            api.delete(way.rivals).stored()
        box.install("routes.mode=enforce", "replicas=1")
        yield cluster


@pytest.fixture(scope="module")
def with_the_rule(cluster):
    """The cause of each way's refusal, and who then answers."""
    causes = {name: refused_for(cluster.api, way.rivals) for name, way in WAYS.items()}
    return causes, cluster.answers()


@pytest.mark.parametrize("name", WAYS)
def test_without_the_rule_the_rival_receives_the_request(cluster, name):
    assert cluster.without_the_rule[name] == WAYS[name].stolen


@pytest.mark.parametrize("name", WAYS)
def test_with_the_rule_the_rival_is_refused_and_receives_nothing(with_the_rule, name):
    causes, answers = with_the_rule
    assert (causes[name], answers[name]) == (WAYS[name].cause, WAYS[name].rightful)


def test_an_update_that_widens_a_route_is_refused_even_through_its_status(cluster):
    api, host = cluster.api, "www.widened.test"
    own = ingress("rival", "widened", "own-widened.test", wins=True)
    own_match = ingress_route("rival", "widened", "Host(`own-widened.test`)")
    admit(api, ingress("shop", "widened", host), own, own_match)
    matcher = {"metadata": {"annotations": {routes.PATH_MATCHER: "Path(`/no`) || PathPrefix"}}}
    wider = ingress_route("rival", "widened", f"Host(`own-widened.test`) || Host(`{host}`)")
    for write, cause in (
        (lambda: api.patch(own, matcher), "catch-all"),
        (lambda: api.patch(own, matcher, "/status"), "catch-all"),
        (lambda: api.patch(own, routes.with_hostnames(own, "*.widened.test")), "covers"),
        (lambda: api.patch(own_match, {"spec": wider["spec"]}), "taken"),
    ):
        assert cause_in(retried(write).refusal()) == cause
    cluster.settle()
    assert cluster.edge.answer(host) == "shop"


def test_honest_routes_of_each_kind_are_served(cluster):
    plain_matcher = {routes.PATH_MATCHER: "PathRegexp"}
    alias = {routes.ALIAS: "alias.honest.test"}
    over_http = {
        "ingress": ingress("shop", "plain", "ingress.honest.test"),
        "x.zone": ingress("shop", "zone", "*.zone.honest.test"),
        "matcher": ingress("shop", "matcher", "matcher.honest.test", annotations=plain_matcher),
        "alias": ingress(
            "shop", "ng", "ng.honest.test", annotations=alias, ingressClassName="nginx"
        ),
        "http": gateway_route(routes.HTTP_ROUTE, "shop", "http", "http.honest.test"),
        "grpc": gateway_route(routes.GRPC_ROUTE, "shop", "grpc", "grpc.honest.test"),
        "match": ingress_route("shop", "match", "Host(`match.honest.test`) && !Path(`/admin`)"),
        "x.re": ingress_route("shop", "re", r"HostRegexp(`^[a-z]+\.re\.honest\.test$`)"),
    }
    over_tls = {
        "tls": gateway_route(routes.TLS_ROUTE, "shop", "tls", "tls.honest.test"),
        "tcp": tcp_route("shop", "tcp", "HostSNI(`tcp.honest.test`)"),
    }
    admit(cluster.api, *over_http.values(), *over_tls.values())
    for entry_point, labels in (("web", over_http), ("tls", over_tls)):
        for label in labels:
            cluster.edge.wait_for("shop", f"{label}.honest.test", "/", entry_point)


def test_a_name_moves_to_another_namespace_and_no_request_is_lost(cluster):
    api, host, answers, done = cluster.api, "www.moving.test", Counter(), threading.Event()
    old, new, late = (ingress(team, "moving", host) for team in ("shop", "blog", "rival"))
    sharing = claim("shop", "moving", host, sharedWith=["blog"])

    def ask():
        for _ in range(_MAX_REQUESTS):
            if done.wait(0.005):
                return
            answers[cluster.edge.answer(host)] += 1
        raise AssertionError("the requests ended before the move did")

    def after_a_step():
        """Traefik has caught up and served more requests, and the name was never free."""
        cluster.settle()
        before = sum(answers.copy().values())
        eventually(lambda: sum(answers.copy().values()) > before + 10 or asking.done())
        refuse(api, late)

    admit(api, old)
    cluster.edge.wait_for("shop", host)
    refuse(api, new)
    with ThreadPoolExecutor(1) as pool:
        asking = pool.submit(ask)
        try:
            admit(api, sharing)
            after_a_step()
            admit(api, new)
            after_a_step()
            api.delete(old).stored()
            api.delete(sharing).stored()
            after_a_step()
        finally:
            done.set()
        asking.result()
    assert set(answers) == {"shop", "blog"}, answers
    assert cluster.edge.answer(host) == "blog"
    refuse(api, old)
