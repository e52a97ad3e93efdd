"""The handlers of Takoform's kinds, and of Namespaces.

Each returns to admit and raises to refuse; `engine` makes that an answer. Each takes what it needs
from the review, and calls `Review.release` before it waits.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping, MutableMapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from pydantic import ValidationError

from claimkeeper.admission.admitter import Admitter
from claimkeeper.cluster.settings import Settings
from claimkeeper.ledger.request import Refused, Request
from claimkeeper.ledger.store import Store, StoreError, each
from claimkeeper.ledger.views import Views, now
from claimkeeper.rules import wording
from claimkeeper.rules.specs import ConsumerSpec, DomainSpec
from claimkeeper.rules.takoform.holding import asked_by, references
from claimkeeper.rules.takoform.hostnames import InvalidHostname, canonical
from claimkeeper.rules.takoform.kinds import GROUP, REFERENCES, VERSION, Kind
from claimkeeper.rules.takoform.tenancy import LABEL_VALUE
from claimkeeper.webhook.review import Answer, MalformedReview, Review, first_fault

S = TypeVar("S", DomainSpec, ConsumerSpec)
# The changes to make to the object, as a JSON merge patch.
Patch = MutableMapping[str, Any]

log = logging.getLogger(__name__)

# In a Webhook's resource, matches any version or any resource of the group.
ANY = "*"
NAMESPACE_WEBHOOK = "validate-namespace"
# A warning is a courtesy, and gets little of the deadline.
_WARNING_SECONDS = 0.5


@dataclass
class Call:
    """One review on its way through kopf."""

    review: Review
    deadline: float
    # Stays None unless a handler runs to its end.
    answer: Answer | None = None
    # The review came by a path under /warn/, so only a limit refuses the write.
    warn: bool = False

    def request(self) -> Request:
        """A route gets its entry under warn too, since claims are enforced and must see it."""
        return Request(dry_run=self.review.dry_run, deadline=self.deadline)


class Webhook(NamedTuple):
    """A handler, served at /`id`, and the one resource that it judges."""

    id: str
    resource: tuple[str, str, str]
    handle: Callable[[Call, Patch, list[str]], Awaitable[None]]
    mutates: bool = False


class TakoformHandlers:
    def __init__(self, admitter: Admitter, store: Store, views: Views, settings: Settings) -> None:
        self._admitter, self._store, self._views = admitter, store, views
        self._tenancy, self._must_resolve = settings.tenancy, settings.strict_references

    def webhooks(self) -> list[Webhook]:
        domains = (GROUP, VERSION, Kind.DOMAIN.plural)
        return [
            Webhook("mutate-domain", domains, self._mutate_domain, mutates=True),
            Webhook("validate-domain", domains, self._validate_domain),
            Webhook(
                "validate-consumer", (GROUP, VERSION, Kind.CONSUMER.plural), self._validate_consumer
            ),
            Webhook(NAMESPACE_WEBHOOK, ("", "v1", "namespaces"), self._validate_namespace),
        ]

    async def _mutate_domain(self, call: Call, patch: Patch, warnings: list[str]) -> None:
        review, label = call.review, self._tenancy.label
        # Under warn, what is stored stays as it is, and only what the write brings is mended.
        kept = review.old_object if call.warn else None
        _respell(review.object.spec, kept.spec if kept else None, patch, warnings)
        review.release(keep_label=label)
        labels = review.object.metadata.labels or {}
        if self._tenancy.single or (
            kept and (kept.metadata.labels or {}).get(label) == labels.get(label)
        ):
            return
        if (tenant := self._views.tenant_of(review.namespace)) is None:
            namespace = await self._store.read_namespace(review.namespace)
            tenant = namespace.tenant if namespace else None
        if labels.get(label) != tenant:
            patch["metadata"] = {"labels": {label: tenant}}

    async def _validate_domain(self, call: Call, _: Patch, warnings: list[str]) -> None:
        new, old = _specs(DomainSpec, call.review)
        hostname = _canonical(new.hostname)
        if hostname != new.hostname and (old is None or old.hostname != new.hostname):
            raise Refused("canonical", wording.not_canonical(new.hostname, hostname))
        warnings += await self._judge(Kind.DOMAIN, call)

    async def _validate_consumer(self, call: Call, _: Patch, warnings: list[str]) -> None:
        _specs(ConsumerSpec, call.review)
        warnings += await self._judge(Kind.CONSUMER, call)

    async def _validate_namespace(self, call: Call, _: Patch, __: list[str]) -> None:
        review = call.review
        old, new = (
            self._tenancy.tenant_of(one.metadata.labels) if one else None
            for one in (review.old_object, review.object)
        )
        review.release()
        if old == new or self._tenancy.single:
            return
        # A tenant goes into a label selector, and the API server has checked a real one.
        if not all(LABEL_VALUE.fullmatch(one) for one in (old, new) if one):
            raise MalformedReview("the tenant is not a label value")
        write, moves = review.write(), self._admitter.moves
        if review.old_object:
            await moves.move(_request(call), write, old, new)
        elif new:
            try:
                await moves.create(_request(call), write, new)
            except StoreError as error:
                # This one check fails open, so that creating a namespace never needs claimkeeper.
                about = {"namespace": write.name, "cause": str(error)}
                log.warning("new namespace not judged", extra=about)

    async def _judge(self, kind: Kind, call: Call) -> list[str]:
        """Returns the warnings."""
        review, write = call.review, call.review.write()
        specs = review.object.spec, review.old_object.spec if review.old_object else None
        try:
            new, old = (asked_by(kind, one) for one in specs)
        except InvalidHostname as error:
            raise Refused("canonical", str(error)) from None
        if new is None:
            raise MalformedReview("the spec has not passed its schema")
        names, before = (references(kind, one) for one in specs)
        del specs
        review.release()
        dangling = await self._dangling(call, names, before)
        await self._admitter.domain_or_consumer(_request(call), kind, write, old, new)
        return dangling

    async def _dangling(
        self, call: Call, names: Mapping[str, str], before: Mapping[str, str]
    ) -> list[str]:
        """The warnings about references that do not resolve. Both maps are by field."""
        namespace = call.review.namespace
        unseen = {
            field: name
            for field, name in names.items()
            if self._views.targets[REFERENCES[field]].index.get(namespace, name) is None
        }
        added = {
            f: name for f, name in unseen.items() if self._must_resolve and before.get(f) != name
        }
        if added and (missing := await self._missing(namespace, added)):
            raise Refused("reference", "; ".join(missing))
        if others := {field: name for field, name in unseen.items() if field not in added}:
            with suppress(StoreError, TimeoutError):
                async with asyncio.timeout(min(_WARNING_SECONDS, (call.deadline - now()) / 2)):
                    return await self._missing(namespace, others)
        return []

    async def _missing(self, namespace: str, names: Mapping[str, str]) -> list[str]:
        """Read live, since a target may be a moment old, as when one apply creates both."""
        wanted = [(field, REFERENCES[field], name) for field, name in names.items()]
        found = await each(lambda one: self._store.exists(one[1], namespace, one[2]), wanted)
        return [
            wording.missing_reference(*reference)
            for reference, exists in zip(wanted, found, strict=True)
            if not exists
        ]


def _request(call: Call) -> Request:
    """Under warn none of these rules is enforced, so nothing is reserved."""
    return call.request().as_dry_run() if call.warn else call.request()


def _respell(spec: Any, kept_spec: Any, patch: Patch, warnings: list[str]) -> None:
    # A missing hostname is left to the schema, whose message is clear enough.
    if isinstance(spec, dict) and "hostname" in spec:
        hostname = _canonical(spelling := spec["hostname"])
        stored = isinstance(kept_spec, dict) and kept_spec.get("hostname") == spelling
        if hostname != spelling and not stored:
            patch["spec"] = {"hostname": hostname}
            warnings.append(wording.rewritten(spelling, hostname))


def _canonical(spelling: object) -> str:
    try:
        return canonical(spelling)
    except InvalidHostname as error:
        raise Refused("canonical", str(error)) from None


def _specs(model: type[S], review: Review) -> tuple[S, S | None]:
    def read(spec: Any) -> S:
        # During an upgrade the CRD can be a release ahead of this replica.
        return model.model_validate(spec, extra="ignore")

    try:
        return read(review.object.spec), read(review.old_object.spec) if review.old_object else None
    except ValidationError as error:
        raise Refused("schema", f"spec is not valid at {first_fault(error)}") from None
