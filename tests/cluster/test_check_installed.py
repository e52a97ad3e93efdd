"""`check --cluster` and `who` against an install with settings of its own.

Both of its modes are `warn`, so any state can be stored, status reports on it, and the webhook's
verdict on a write comes back as a warning.
"""

import random
import re
import time

import pytest

from tests.cli.asking import hostname, who
from tests.manifests.checking import check, dump, run
from tests.support.api import eventually, in_parallel
from tests.support.kubeconfigs import member
from tests.support.objects import (
    CONSUMER,
    DOMAIN,
    TENANT_LABEL,
    consumer,
    domain,
    queue,
    unique,
    worker,
)
from tests.support.routes import (
    GRPC_ROUTE,
    HTTP_ROUTE,
    MESH_SERVICE,
    TLS_ROUTE,
    ingress,
    install_crds,
    route,
)

LABEL, HOST = "example.com/team", "shop.example.com"
RULES = {
    "HostnameConflict": "duplicate-hostname",
    "ConsumerConflict": "second-consumer",
    "DeadLetterCycle": "dead-letter-cycle",
    "NoTenant": "no-tenant",
}
REFUSALS = dict(zip(("held by", "drained by", "cycle", "no tenant"), RULES.values(), strict=True))
NAMED = re.compile(r"(?:held|drained) by \w+ ([\w/-]+)")


def namespace(name, tenant=None):
    metadata = {"name": name, "labels": {LABEL: tenant} if tenant else {}}
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}


@pytest.fixture(scope="module")
def sandbox(start_sandbox):
    with start_sandbox() as (box, api):
        install_crds(api)
        values = ("mode=warn", "routes.mode=warn", f"tenantLabel={LABEL}")
        box.install("replicas=1", "shutdownDelaySeconds=0", *values)
        yield box, api


@pytest.fixture(scope="module")
def admin(api):
    return api.environment["KUBECONFIG"]


def home(api, tenant=None):
    name = unique("ns")
    api.apply(namespace(name, tenant)).stored()
    return name


def checked(api, *files, options=()):
    given = ["-"] * bool(files)
    return check("--cluster", *given, *options, stdin=dump(*files), env=api.environment)


def blamed(report, homes):
    """For each object with an error: its rule, and the holder that it names."""
    assert not report.of("unchecked"), report.of("unchecked")[0]["message"]
    return {
        (about["namespace"], about["name"]): (one["rule"], NAMED.findall(one["message"]))
        for one in reversed(report.of("error"))
        if (about := one["object"])["namespace"] in homes
    }


def by_status(api, homes):
    """The same from status, or None while it is behind."""
    found = {}
    for stored in (*api.list(DOMAIN), *api.list(CONSUMER)):
        meta, status = stored["metadata"], stored["status"]
        if meta["namespace"] in homes:
            if status["observedGeneration"] != meta["generation"]:
                return None
            (ready,) = (one for one in status["conditions"] if one["type"] == "Ready")
            if rule := RULES.get(ready["reason"]):
                found[meta["namespace"], meta["name"]] = rule, NAMED.findall(ready["message"])
    return found


def agreed(api, homes):
    """Waits until status and an audit blame the same objects for the same reasons."""
    said = {}

    def differences():
        if (status := by_status(api, homes)) is None:
            return None
        said.clear()
        said.update(blamed(checked(api), homes))
        every = said.keys() | status.keys()
        return {k: (said.get(k), status.get(k)) for k in every if said.get(k) != status.get(k)}

    eventually(differences, {}, seconds=120)
    return said


def refusal(api, manifest):
    reply = api.apply(manifest, dry_run=True)
    reply.stored()
    return next((one for one in reply.warnings if "would be refused" in one), None)


def test_the_installed_settings_apply_unless_a_flag_overrides_them(api, tenant):
    one, other = home(api, tenant), home(api, unique("tenant"))
    files, homes = (domain(one, "first", HOST), domain(other, "second", HOST)), {one, other}
    for options, rules, said in (
        ([], set(), f"tenant label {LABEL} as installed"),
        ([f"--tenant-label={TENANT_LABEL}"], {"no-tenant"}, f"{TENANT_LABEL} from a flag"),
        (["--single-tenant"], {"duplicate-hostname"}, "a single tenant from a flag"),
    ):
        report = checked(api, *files, options=options)
        assert {rule for rule, _ in blamed(report, homes).values()} == rules
        assert said in report.notes[0]


def test_an_older_domain_that_takes_a_served_hostname_loses(api, tenant, tmp_path):
    web, staging = home(api, tenant), home(api, tenant)
    api.apply(domain(web, "api", "a.example")).stored()
    time.sleep(1.1)
    api.store(domain(staging, "newer", HOST))
    assert agreed(api, {web, staging}) == {}
    api.apply(domain(web, "api", HOST)).stored()
    loser = {(web, "api"): ("duplicate-hostname", [f"{staging}/newer"])}
    assert agreed(api, {web, staging}) == loser

    options = "--cluster", "-n", web, f"--kubeconfig={member(api, tmp_path, web, 'view')}"
    assert "ask for the right to list httproutes" in check(*options).of("unchecked")[0]["message"]
    viewer = check(*options, "--no-routes")
    assert blamed(viewer, {web}) == loser
    assert f"tenant label {LABEL} as status shows" in viewer.notes[0]


def test_a_namespace_that_brings_an_older_duplicate_is_the_newcomer(api, tenant):
    mover, settled = home(api, unique("tenant")), home(api, tenant)
    api.store(domain(mover, "older", HOST))
    time.sleep(1.1)
    api.store(domain(settled, "serving", HOST))
    assert f"{mover}/older" in refusal(api, namespace(mover, tenant))
    assert blamed(checked(api, namespace(mover, tenant)), {mover, settled}) == {
        (mover, "older"): ("duplicate-hostname", [f"{settled}/serving"])
    }


def test_the_edge_of_a_second_consumer_closes_no_stored_cycle(api):
    ns = home(api)
    api.store(consumer(ns, "first", "a"), consumer(ns, "second", "a", "b"))
    third = consumer(ns, "third", "b", "a")
    assert "cycle" in refusal(api, third)
    assert blamed(checked(api, third), {ns})[ns, "third"][0] == "dead-letter-cycle"
    api.store(third)
    assert agreed(api, {ns}) == {(ns, "second"): ("second-consumer", [f"{ns}/first"])}
    assert "cycle" not in run("graph", "--cluster", "-n", ns, env=api.environment).stdout


class World:
    """Three namespaces and two tenants, in which every write is random."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.homes = [f"seed{seed}-{n}" for n in range(3)]
        self.teams = [f"seed{seed}-{n}" for n in range(2)]

    def namespace(self, name=None):
        pick = self.random.choice
        return namespace(name or pick(self.homes), pick([*self.teams, self.teams[0]] * 3 + [None]))

    def domain(self):
        pick = self.random.choice
        return domain(pick(self.homes), pick(["d0", "d1"]), f"{pick('ab')}.example")

    def consumer(self):
        pick = self.random.choice
        drained = pick("abc")
        target = pick([*"abc".replace(drained, "") * 4, None, drained])
        return consumer(self.homes[0], f"c{pick(range(4))}", drained, target)

    def write(self):
        return self.random.choice([self.domain, self.consumer] * 2 + [self.namespace])()


def assert_foreseen(api, write, refused, report, stored):
    meta = write["metadata"]
    if write["kind"] == "Namespace":
        label = meta["labels"].get(LABEL)
        if label and api.get(write)["metadata"]["labels"].get(LABEL) != label:
            assert bool(refused) == bool(blamed(report, {meta["name"]})), write
        return
    about = {"kind": write["kind"], "namespace": meta["namespace"], "name": meta["name"]}
    errors = [
        (one["rule"], NAMED.findall(one["message"]))
        for one in report.of("error")
        if one["object"] == about
    ]
    if refused:
        (rule,) = (rule for words, rule in REFUSALS.items() if words in refused)
        assert (rule, NAMED.findall(refused)) in errors, (write, refused)
    else:  # A write that adds no name is admitted, and a stored fault stays.
        assert errors in ([], [stored.get((meta["namespace"], meta["name"]))]), write


def test_the_webhook_status_and_check_agree_on_random_states(api):
    worlds = [World(seed) for seed in range(10)]
    homes = {name for world in worlds for name in world.homes}

    def apply(manifests):
        for manifest in manifests:
            api.apply(manifest).stored()

    in_parallel(apply, [list(map(world.namespace, world.homes)) for world in worlds], 4)
    # Status settles between the rounds, so that what it has accepted differs from what is oldest.
    seen = set()
    for _ in range(3):
        in_parallel(apply, [[world.write() for _ in range(5)] for world in worlds], 4)
        stored = agreed(api, homes)
        seen |= {rule for rule, _ in stored.values()}
    assert seen == set(RULES.values())

    verdicts = []
    for _ in range(6):
        writes = [world.write() for world in worlds]
        report = checked(api, *writes)
        for write in writes:
            refused = refusal(api, write)
            verdicts.append(bool(refused))
            assert_foreseen(api, write, refused, report, stored)
    assert 10 < sum(verdicts) < 50


def team(api, tenant, *prefixes):
    names = [unique(prefix) for prefix in prefixes]
    for name in names:
        api.store(namespace(name, tenant), worker(name))
    return names


def test_to_who_the_serving_domain_holds_and_not_the_oldest(api, admin, tenant, tmp_path):
    web, staging = team(api, tenant, "a-web", "b-staging")
    name, loose = hostname(), api.namespace()
    older, newer = api.store(domain(web, "api", hostname()), domain(staging, "newer", name))
    api.wait_for_reason(newer, "Accepted")
    api.patch(older, {"spec": {"hostname": name}}).stored()
    api.wait_for_reason(older, "HostnameConflict")
    api.wait_for_reason(*api.store(domain(loose, "stray", name)), "NoTenant")

    expected = [f"holds {DOMAIN} {staging}/newer", f"loses {DOMAIN} {web}/api"]
    answer = who(admin, name)
    assert answer["rows"] == [*expected, f"loses {DOMAIN} {loose}/stray"]
    assert [(one["tenant"], one["reason"]) for one in answer["claimants"]] == [
        (tenant, "Accepted"),
        (tenant, "HostnameConflict"),
        (None, "NoTenant"),
    ]
    for role in ("edit", "view"):
        assert who(member(api, tmp_path, web, role), name)["rows"] == expected
    assert who(member(api, tmp_path, staging), name)["rows"] == expected[:1]
    (third,) = team(api, tenant, "third")
    assert who(member(api, tmp_path, third), name)["rows"] == expected[:1]


def test_to_who_the_serving_consumer_holds_and_not_the_oldest(api, admin, tenant):
    (ns,) = team(api, tenant, "ns")
    api.store(queue(ns, "orders"), queue(ns, "other"))
    older, newer = api.store(consumer(ns, "a", "other"), consumer(ns, "b", "orders"))
    api.wait_for_reason(newer, "Accepted")
    api.patch(older, {"spec": {"queue": {"name": "orders"}}}).stored()
    api.wait_for_reason(older, "ConsumerConflict")
    rows = who(admin, "queue/orders", "-n", ns)["rows"]
    assert rows == [f"holds {CONSUMER} {ns}/b", f"loses {CONSUMER} {ns}/a"]


def test_to_who_only_a_question_about_domains_needs_a_tenant(api, admin, tmp_path):
    editor = member(api, tmp_path, loose := api.namespace())
    assert who(editor, hostname())["notes"] == []
    assert who(admin, hostname(), "-n", loose)["notes"] == []
    api.store(worker(loose))
    assert "belongs to no tenant" in who(editor, hostname())["notes"][0]


def test_to_who_the_oldest_route_s_namespace_holds(api, admin, tenant, tmp_path):
    first, second, third = team(api, tenant, "z-first", "a-second", "third")
    name = hostname()
    api.store(ingress("kube-system", unique("own"), kept := hostname()))
    assert who(admin, kept)["state"] == "held"
    api.store(route(TLS_ROUTE, first, "a", name))
    time.sleep(1.1)  # A creationTimestamp counts whole seconds.
    api.store(ingress(second, "b", name), ingress("kube-system", unique("own"), name))
    api.store(route(GRPC_ROUTE, first, "c", name))
    api.store(route(HTTP_ROUTE, third, "mesh", name, parents=[MESH_SERVICE]))
    *rows, exempt = who(admin, name)["rows"]
    assert rows == [
        f"holds TLSRoute {first}/a",
        f"holds GRPCRoute {first}/c",
        f"loses Ingress {second}/b",
    ]
    assert "only age decides" in who(admin, name)["notes"][0]
    assert exempt.startswith("exempt Ingress kube-system/")
    editor = member(api, tmp_path, third)
    eventually(lambda: who(editor, name)["rows"], ["holds None None/None"])
