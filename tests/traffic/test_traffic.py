"""Who receives the requests, behind a real Traefik, without the route rule and then with it."""

import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial

import pytest

from tests.support import routes
from tests.support.api import eventually, retried
from tests.support.hostname_claims import CLAIMS, cause_in, claim, naming, refused_for
from tests.support.objects import unique
from tests.support.routes import admit, refuse
from tests.support.traefik import header
from tests.traffic import ways
from tests.traffic.edge import edge, gateway
from tests.traffic.harmless import CHALLENGES, bystanders, redirect, solver
from tests.traffic.loans import CONFINED, ESCAPES, LENT, REQUESTS, loan, plain
from tests.traffic.ways import gateway_route, ingress, ingress_route, tcp_route

WAYS = ways.WAYS | ESCAPES
TOKEN = "LoqXcYV8q5ONbJQxbmR7SCTNo3tiAXDfowyjxAjEuX0"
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
        admit(api, *(claimed for way in WAYS.values() for claimed in way.claims))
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
    sharing = claim("shop", "moving", host, sharedWith=["blog"])
    old = ingress("shop", "moving", host)
    new, late = (naming(ingress(team, "moving", host), sharing) for team in ("blog", "rival"))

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


@pytest.fixture(scope="module")
def borrowed(cluster):
    """The host of each confined route, which is stored beside the lender's route for all paths."""
    hosts = {name: f"www.lent-{n}.test" for n, name in enumerate(CONFINED)}
    for name, host in hosts.items():
        label = host.split(".")[1]
        lent = loan(label, host)
        admit(cluster.api, ingress("shop", label, host), lent)
        admit(cluster.api, naming(CONFINED[name](label, host), lent))
    cluster.settle()
    return hosts


@pytest.mark.parametrize("name", CONFINED)
def test_a_borrower_gets_its_prefix_and_nothing_else_however_a_path_is_spelt(
    cluster, borrowed, name
):
    host, address = borrowed[name], cluster.edge.addresses["web"]
    received = {"shop": set(), "rival": set()}
    for request in REQUESTS:
        path, team = header(address, host, request.format(host=host), "Received")
        if path:
            received[team].add(path.partition("?")[0])
    assert LENT in received["rival"]
    assert {"/", "/admin", "/order", "/ORDERS", "/x/orders"} <= received["shop"]
    # Traefik passes on the path that it has cleaned and compared.
    assert not [path for path in received["rival"] if not path.startswith(LENT)]
    assert not [path for path in received["rival"] if ".." in path.split("/")]


def test_no_edit_takes_a_borrower_outside_its_prefix(cluster, with_the_rule):
    """`with_the_rule` has to try its creates first, since these routes take the same names."""
    api, causes, within = cluster.api, {}, f"{LENT}/1"
    for name, way in ESCAPES.items():
        start = naming(plain(within)[way.rivals["kind"]](name, way.request[0]), *way.claims)
        admit(api, start)
        dropped = dict.fromkeys(start["metadata"]["annotations"])
        annotations = dropped | way.rivals["metadata"]["annotations"]
        edit = {"metadata": {"annotations": annotations}, "spec": way.rivals["spec"]}
        causes[name] = cause_in(retried(partial(api.patch, start, edit)).refusal())
    assert causes == dict.fromkeys(ESCAPES, "path")
    answers = cluster.answers()
    for name, way in ESCAPES.items():
        assert cluster.edge.answer(way.request[0], within) == "rival", name
        assert answers[name] == way.rightful, name


def test_a_borrower_never_has_the_host_already(cluster, borrowed):
    api, host = cluster.api, borrowed["Ingress"]
    route = CONFINED["Ingress"](host.split(".")[1], host)
    whole = {"spec": ingress("rival", "", host)["spec"]}
    unnamed = {"metadata": {"annotations": {CLAIMS: None}}}
    regex = {"metadata": {"annotations": {routes.PATH_MATCHER: "PathRegexp"}}}
    for edit, subresource, cause in (
        (unnamed, "", "consent"),
        (unnamed | whole, "", "consent"),
        (regex, "", "path"),
        (regex, "/status", "path"),
    ):
        assert cause_in(retried(partial(api.patch, route, edit, subresource)).refusal()) == cause
    assert refused_for(api, ingress("rival", "second", host, wins=True)) == "consent"
    cluster.settle()
    assert cluster.edge.answer(host, "/admin") == "shop"


def test_a_borrower_gets_no_solver_by_naming_a_gateway_of_its_own(cluster):
    host = "www.lent-solver.test"
    lent = loan("lent-solver", host)
    route = naming(CONFINED["HTTPRoute"]("lent-solver", host), lent)
    route["spec"]["parentRefs"].append({"name": "own"})
    admit(cluster.api, lent, route)
    assert refused_for(cluster.api, solver("rival", host, TOKEN)) == "consent"
    assert refused_for(cluster.api, naming(solver("rival", host, TOKEN), lent)) == "path"


def test_a_solver_takes_its_one_path_and_no_other(cluster):
    host, challenge = "www.solved.test", CHALLENGES + TOKEN
    admit(cluster.api, gateway_route(routes.HTTP_ROUTE, "shop", "solved", host))
    assert refused_for(cluster.api, solver("rival", host, TOKEN)) == "taken"
    admit(cluster.api, solver(routes.GATEWAY["namespace"], host, TOKEN))
    cluster.edge.wait_for(routes.GATEWAY["namespace"], host, challenge)
    cluster.settle()
    others = ("/", CHALLENGES, challenge[:-1], challenge.upper())
    others += tuple(challenge + more for more in ("x", "/", "/x", "/../other", "/%2e%2e/other"))
    answers = {path: cluster.edge.answer(host, path) for path in others}
    assert answers == dict.fromkeys(others, "shop")


@pytest.fixture(scope="module")
def hosts(cluster):
    """Those of `shop`'s routes of every kind, by label."""
    admit(cluster.api, *bystanders().values())
    return {label: f"www.{label}.test" for label in bystanders()}


@contextmanager
def redirecting(cluster, hosts, namespace, hostnames):
    """A Gateway of that namespace, with its redirect. Yields the labels of the hosts it takes."""
    web = {"port": cluster.edge.addresses["web"][1], "protocol": "HTTP"}
    web["allowedRoutes"] = {"namespaces": {"from": "Same"}}
    named = [{"hostname": name} for name in (*hostnames, "unrouted.test")] if hostnames else [{}]
    listeners = [web | {"name": f"l{n}"} | one for n, one in enumerate(named)]
    own = gateway({"namespace": namespace, "name": "own"}, listeners)
    stored = admit(cluster.api, own, redirect(namespace, "own"))
    try:
        cluster.edge.wait_for(301, "unrouted.test")
        cluster.settle()
        answers = {label: cluster.edge.answer(host) for label, host in hosts.items()}
        assert set(answers.values()) <= {"shop", 301}
        yield {label for label, answer in answers.items() if answer == 301}
    finally:
        for one in stored:
            cluster.api.delete(one).stored()
        cluster.edge.wait_for(404, "unrouted.test")


@pytest.mark.parametrize("namespace", [routes.GATEWAY["namespace"], "rival"])
def test_the_redirect_outranks_only_a_route_that_has_asked_to_come_last(cluster, hosts, namespace):
    """Traefik gives it the priority 2, and each further rule would add one."""
    assert refused_for(cluster.api, redirect(namespace, "own", rules=2)) == "catch-all"
    with redirecting(cluster, hosts, namespace, ()) as taken:
        assert taken == {"by-lowest"}


def test_a_listener_for_anothers_host_lets_a_redirect_send_it_only_to_itself(cluster, hosts):
    """Listeners are not judged, and the length of a listener's hostname adds to the priority.

    The redirect then outranks an HTTPRoute for a wildcard, and ties with one for the very name.
    """
    with redirecting(cluster, hosts, "rival", hosts.values()) as taken:
        assert taken - {"by-route"} == {"by-lowest", "by-zone"}
        host = hosts["by-zone"]
        location, _ = header(cluster.edge.addresses["web"], host, "/cart?id=1", "Location")
        assert location == f"https://{host}/cart?id=1"
