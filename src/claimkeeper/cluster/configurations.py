"""Compares the stored webhook configurations with what the chart renders. It repairs nothing.

A replica cannot tell a quiet cluster from one that no longer calls it, so it has to look: an
emergency bypass deletes or edits the configurations, and is easily forgotten.
"""

import asyncio
import logging
from collections.abc import Iterator
from hashlib import sha256
from typing import NamedTuple

from claimkeeper.cluster.settings import Mode, Settings
from claimkeeper.kube.client import Client, Json
from claimkeeper.kube.connection import ClusterError
from claimkeeper.rules.routes.claims import CLAIM_SOURCES, CLUSTER_CLAIMS
from claimkeeper.rules.routes.kinds.catalogue import INGRESSES, STANDARD_KINDS
from claimkeeper.rules.routes.kinds.reading import RouteSource
from claimkeeper.rules.sources import Source
from claimkeeper.rules.takoform.holding import CONSUMERS, DOMAINS

log = logging.getLogger(__name__)

POLL_SECONDS = 10.0

_API = "/apis/admissionregistration.k8s.io/v1"
_SUFFIX = ".claimkeeper.takoform.com"
# With a webhook's id, the annotation in which the chart leaves its match condition's SHA-256.
_DIGEST = f"condition{_SUFFIX}/"
# With a rule's name, the annotation in which the chart leaves a digest of that rule's settings.
_SETTINGS = f"settings{_SUFFIX}/"
_ANY_RELEASE = "app.kubernetes.io/name=claimkeeper"
_NAMESPACE_NAME = "kubernetes.io/metadata.name"


class _Fault(NamedTuple):
    fault: str
    webhook: str
    cause: str


class _Write(NamedTuple):
    group: str
    version: str
    resource: str
    operation: str
    scope: str


class _Expected(NamedTuple):
    """One webhook as the chart renders it. tests/chart holds the two alike."""

    id: str
    rule: str
    writes: list[_Write]
    # Its path while it enforces.
    path: str
    may_warn: bool
    configuration: str = "validating"
    fails_open: bool = False
    exempt: frozenset[str] = frozenset()


class Configurations:
    def __init__(self, client: Client, settings: Settings) -> None:
        self._client, self._namespace, self._name = client, settings.namespace, settings.name
        is_on = {"takoform": settings.takoform, "routes": settings.routes is not None}
        rendered = (*_takoform_webhooks(settings), *_route_webhooks(settings))
        self._expected = [one for one in rendered if is_on[one.rule]]
        self._settings = {rule: one for rule, one in _digests(settings).items() if is_on[rule]}
        # Whether every write that a rule judges needs claimkeeper's consent. None while unknown.
        self.enforcing: dict[str, bool | None] = {
            rule: None if on else False for rule, on in is_on.items()
        }
        # By rule: how many polls have found that it was not enforced, or may not have been.
        self.gaps = dict.fromkeys(is_on, 0)
        # The uid and generation of each configuration, as last read.
        self._editions: dict[str, tuple[str, int]] = {}
        self._found: set[_Fault] = set()
        self._others: list[str] = []

    @property
    def faults(self) -> dict[str, int]:
        """How many webhooks have each fault."""
        found = [one.fault for one in self._found]
        return {fault: found.count(fault) for fault in ("missing", "narrowed")}

    @property
    def other_releases(self) -> int:
        return len(self._others)

    async def run(self) -> None:
        while True:
            try:
                await self.read()
            except ClusterError as error:  # The faults that were last read stand.
                log.warning("webhook configurations not read", extra={"cause": str(error)})
            await asyncio.sleep(POLL_SECONDS)

    async def read(self) -> None:
        """One poll."""
        try:
            stored = {
                kind: await self._client.find(f"{_API}/{kind}webhookconfigurations/{self._name}")
                for kind in sorted({one.configuration for one in self._expected})
            }
        except ClusterError:
            self.enforcing.update({rule: None for rule, on in self.enforcing.items() if on})
            raise
        self._compare(stored)
        listed = await self._client.items(f"{_API}/validatingwebhookconfigurations", _ANY_RELEASE)
        others = [
            one["metadata"]["name"]
            for one in listed
            if one["metadata"]["name"] != self._name
            and any(webhook["name"].endswith(_SUFFIX) for webhook in one.get("webhooks", ()))
        ]
        if others and others != self._others:
            log.warning("another release is installed", extra={"configurations": others})
        elif self._others and not others:
            log.info("the other release is gone")
        self._others = others

    async def superseded(self) -> frozenset[str]:
        """The rules for which the release now has other settings than this replica, read live.

        None that is in doubt, since a replica that stops judging too soon fails writes.
        """
        try:
            stored = await self._client.find(f"{_API}/validatingwebhookconfigurations/{self._name}")
        except ClusterError as error:
            log.warning("webhook configurations not read", extra={"cause": str(error)})
            return frozenset()
        annotations = stored["metadata"].get("annotations", {}) if stored else {}
        return frozenset(
            rule
            for rule, digest in self._settings.items()
            if annotations.get(_SETTINGS + rule, digest) != digest
        )

    def _compare(self, stored: dict[str, Json | None]) -> None:
        found: set[_Fault] = set()
        enforcing = {expected.rule: True for expected in self._expected}
        for expected in self._expected:
            configuration, name = stored[expected.configuration] or {}, expected.id + _SUFFIX
            webhook = {one["name"]: one for one in configuration.get("webhooks", ())}.get(name, {})
            service = webhook.get("clientConfig", {}).get("service", {})
            if (service.get("namespace"), service.get("name")) != (self._namespace, self._name):
                cause = "it calls another service" if webhook else "it does not exist"
                found.add(_Fault("missing", name, cause))
            elif cause := "; ".join(_narrowings(expected, webhook, configuration)):
                found.add(_Fault("narrowed", name, cause))
            if cause or service.get("path", "").startswith("/warn/"):
                enforcing[expected.rule] = False
        for fault in sorted(self._found - found):
            log.info("webhook fault ended", extra=fault._asdict())
        for fault in sorted(found - self._found):
            log.warning("webhook bypassed", extra=fault._asdict())
        self._found = found
        self.enforcing.update(enforcing)
        unseen = {kind for kind, one in stored.items() if one and self._changed_unseen(kind, one)}
        doubtful = {one.rule for one in self._expected if one.configuration in unseen}
        for rule, enforced in enforcing.items():
            self.gaps[rule] += rule in doubtful or not enforced

    def _changed_unseen(self, kind: str, configuration: Json) -> bool:
        """Whether it has been in a state that no poll saw, and that may have been a bypass.

        A single edit, such as a new caBundle, leads straight from one state that was read to the
        next.
        """
        uid, generation = (configuration["metadata"][key] for key in ("uid", "generation"))
        before, self._editions[kind] = self._editions.get(kind), (uid, generation)
        if before in (None, (uid, generation), (uid, generation - 1)):
            return False
        log.info("webhook configuration changed between polls", extra={"configuration": kind})
        return True


def _narrowings(expected: _Expected, webhook: Json, configuration: Json) -> Iterator[str]:
    """Each way in which a write can now get past this webhook."""
    path = webhook["clientConfig"]["service"].get("path")
    if path == expected.path:
        if webhook["failurePolicy"] != "Fail" and not expected.fails_open:
            yield "its failurePolicy is Ignore"
    elif path != f"/warn{expected.path}" or not expected.may_warn:
        yield f"its path is not {expected.path}"
    for write in expected.writes:
        if not any(_covers(rule, write) for rule in webhook.get("rules", ())):
            yield f"no rule matches {write.operation} of {write.resource}"
    if webhook.get("matchPolicy") == "Exact":
        yield "its matchPolicy is Exact, so it misses a kind's other versions"
    if any(webhook.get("objectSelector", {}).values()):
        yield "it has an objectSelector"
    if not _skips_only_the_exempt(webhook.get("namespaceSelector", {}), expected):
        yield "its namespaceSelector leaves out namespaces that are not exempt"
    rendered = configuration["metadata"].get("annotations", {}).get(_DIGEST + expected.id)
    conditions = webhook.get("matchConditions", ())
    if any(sha256(one["expression"].encode()).hexdigest() != rendered for one in conditions):
        yield "it has a match condition that the chart did not render"


def _covers(rule: Json, write: _Write) -> bool:
    resource, slash, subresource = write.resource.partition("/")
    # "*" alone matches no subresource, and "*" after a slash matches none as well as any.
    resources = {f"{name}{slash}{subresource}" for name in (resource, "*")}
    return (
        not {write.group, "*"}.isdisjoint(rule["apiGroups"])
        and not {write.version, "*"}.isdisjoint(rule["apiVersions"])
        and not {*resources, f"{resource}/*", "*/*"}.isdisjoint(rule["resources"])
        and not {write.operation, "*"}.isdisjoint(rule["operations"])
        and rule["scope"] in (write.scope, "*")
    )


def _skips_only_the_exempt(selector: Json, expected: _Expected) -> bool:
    """GKE Autopilot keeps mutating webhooks out of namespaces of its own choice, by name.

    That lets no write past: the validating webhook still judges it.
    """
    return not selector.get("matchLabels") and all(
        (one["key"], one["operator"]) == (_NAMESPACE_NAME, "NotIn")
        and (expected.configuration == "mutating" or expected.exempt >= set(one["values"]))
        for one in selector.get("matchExpressions", ())
    )


def _takoform_webhooks(settings: Settings) -> Iterator[_Expected]:
    def webhook(id_: str, writes: list[_Write]) -> _Expected:
        return _Expected(id_, "takoform", writes, f"/{id_}", settings.mode is Mode.WARN)

    yield webhook("mutate-domain", _writes(DOMAINS))._replace(configuration="mutating")
    yield webhook("validate-domain", _writes(DOMAINS))
    yield webhook("validate-consumer", _writes(CONSUMERS))
    if not settings.single_tenant:
        new = _Write("", "v1", "namespaces", "CREATE", "Cluster")
        parts = "namespaces", "namespaces/status", "namespaces/finalize"
        updates = [new._replace(resource=part, operation="UPDATE") for part in parts]
        yield (moves := webhook("validate-namespace", updates))
        yield moves._replace(id="validate-new-namespace", writes=[new], fails_open=True)


def _route_webhooks(settings: Settings) -> Iterator[_Expected]:
    rule = settings.route_rule
    ids = {source.key: "validate-route" for source in STANDARD_KINDS}
    ids[INGRESSES.key] = "validate-ingress"
    ids |= {source.key: "validate-claim" for source in CLAIM_SOURCES}
    writes: dict[str, list[_Write]] = {}
    for key, source in rule.sources.items():
        writes.setdefault(ids.get(key, "validate-other-route"), []).extend(_writes(source))
    for id_, matched in writes.items():
        path = f"/{id_}/{rule.fingerprint}"
        if id_ == "validate-claim":
            yield _Expected(id_, "routes", matched, path, may_warn=False)
        else:
            warns = settings.routes is Mode.WARN
            yield _Expected(id_, "routes", matched, path, warns, exempt=rule.exempt)


def _writes(source: Source) -> list[_Write]:
    matched = [(source.plural, "CREATE"), (source.plural, "UPDATE")]
    if isinstance(source, RouteSource) and source.annotations:
        matched.append((f"{source.plural}/status", "UPDATE"))
    scope = "Cluster" if source is CLUSTER_CLAIMS else "Namespaced"
    return [_Write(source.group, source.version or "*", *one, scope) for one in matched]


def _digests(settings: Settings) -> dict[str, str]:
    """By rule: what differs between replicas that would give a review different answers."""
    switches = f"{settings.single_tenant} {settings.strict_references}".lower()
    return {
        "takoform": sha256(f"{settings.tenant_label} {switches}".encode()).hexdigest()[:12],
        "routes": f"{settings.route_rule.fingerprint}-{settings.route_rule.max_hostnames}",
    }
