"""Makes up for what the user may not list, with what status and a server dry run tell them."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from claimkeeper.cluster.access import Access
from claimkeeper.cluster.dry_run import (
    Addition,
    Admitted,
    ClaimWrite,
    Denied,
    DomainReply,
    HeldBy,
    NoRouteRule,
    NoTenant,
    Unanswered,
    Waiting,
    domain_fault,
)
from claimkeeper.manifests.judge.inventory import Inventory
from claimkeeper.manifests.live.listing import Listing
from claimkeeper.manifests.read.records import NAMESPACE, Record
from claimkeeper.manifests.read.schema import is_namespace_name, is_object_name
from claimkeeper.manifests.text import templates
from claimkeeper.manifests.text.findings import (
    CLUSTER,
    Finding,
    ObjectKey,
    Rule,
    Severity,
    Side,
    some_of,
)
from claimkeeper.rules import wording
from claimkeeper.rules.facts import VIOLATIONS, Fact, RouteFact
from claimkeeper.rules.routes.claims import CLUSTER_CLAIMS
from claimkeeper.rules.routes.names import CATCH_ALL, within
from claimkeeper.rules.routes.rivals import has_whole
from claimkeeper.rules.routes.rule import RouteRule
from claimkeeper.rules.routes.verdict import Cause
from claimkeeper.rules.takoform.kinds import Kind

_DOUBTS_SHOWN = 3


class _Ask(NamedTuple):
    record: Record
    hostnames: list[str]
    write: Addition | ClaimWrite


class _Files:
    """What the other manifests would change about a refusal, since a dry run sees none of them."""

    def __init__(self, inventory: Inventory, records: list[Record]) -> None:
        self._claims = [one for one in records if one.changes_claim]
        self._given_up = {
            hostname
            for one in records
            for hostname in (one.replaces.hostnames if one.replaces else ())
            if hostname not in one.hostnames
        }
        # By hostname, the routes that the webhook admits for the whole host.
        self._holders: dict[str, list[RouteFact]] = defaultdict(list)
        for identity, hostname in inventory.admitted:
            record = inventory.records[identity]
            if record.asked and not record.terms and has_whole(record.asked, hostname):
                self._holders[hostname].append(record.asked)

    def may_grant(self, record: Record, hostname: str) -> bool:
        if record.asked and record.asked.details.solver:
            holders = self._holders.get(hostname, ())
            if any(record.namespace in one.details.gateways for one in holders):
                return True
        others = (one for one in self._claims if one.namespace != record.namespace)
        return any(within(hostname, name) for one in others for name in one.hostnames)

    def bring(self, record: Record, hostname: str, cause: Cause) -> bool:
        """Whether they pass the name on, or have the namespace's consent for it."""
        if (
            cause is Cause.CONSENT
            and record.asked
            and not (record.terms or record.asked.details.claims)
        ):
            return any(one.namespace == record.namespace for one in self._holders.get(hostname, ()))
        return cause is Cause.TAKEN and hostname in self._given_up


class Unseen:
    def __init__(self, access: Access, listing: Listing) -> None:
        self._access, self._listing = access, listing
        self._asked = False
        # What is still unknown, each as the end of a sentence.
        self.doubts: dict[str, None] = {}

    def line(self) -> str | None:
        """All that could not be seen, in one sentence."""
        listing, hidden = self._listing, []
        nowhere = {kind for kind, _ in listing.refused} - {kind for kind, _ in listing.listed}
        if partly := [listing.plural(kind) for kind in listing.unlisted if kind not in nowhere]:
            own = some_of(namespace for _, namespace in listing.listed)
            hidden.append(", ".join(partly) + (f" outside namespace {own}" if own else ""))
        if nowhere:
            hidden.append("any " + ", ".join(sorted(map(listing.plural, nowhere))))
        if self._access.settings_hidden:
            hidden.append("claimkeeper's settings")
        if not hidden:
            return None
        rest = list(self.doubts)[:_DOUBTS_SHOWN]
        if self._asked and not rest:
            rest.append("a server dry run asked about hostnames instead")
        return "; ".join([f"you may not read {', nor '.join(hidden)}", *rest])

    async def make_up_for(self, inventory: Inventory, *, is_narrowed: bool) -> None:
        if not inventory.unlisted:
            return
        # Without files, the stored objects are the ones in question.
        records = [
            record
            for record in inventory.records.values()
            if (record.file or not inventory.files) and inventory.covers(record.identity)
            if is_namespace_name(record.namespace or record.name)  # It goes into a URL.
        ]
        if not inventory.files and not is_narrowed:
            self._doubt("the other namespaces were left out, so name yours with -n")
        wanted = {record.namespace for record in records if record.kind in list(Kind)}
        for kind, namespace in sorted(self._listing.refused):
            is_needed = not inventory.files or (kind in list(Kind) and namespace in wanted)
            # These two bear only on objects that raise a doubt of their own.
            if is_needed and kind not in (NAMESPACE, CLUSTER_CLAIMS.key):
                where = f" in {namespace}" if namespace else ""
                self._doubt(f"ask for the right to list {self._listing.plural(kind)}{where}")
        if inventory.unlisted & {Kind.DOMAIN, *([] if inventory.tenancy.single else [NAMESPACE])}:
            await self._domains(inventory, records)
        if (rule := inventory.route_rule) and inventory.unlisted & rule.sources.keys():
            await self._routes(inventory, rule, records)

    async def _domains(self, inventory: Inventory, records: list[Record]) -> None:
        if moved := [one.name for one in records if one.kind == NAMESPACE and one.moves]:
            self._doubt(f"the change of tenant was not checked for {some_of(moved)}")
        domains = [
            record
            for record in records
            if record.kind == Kind.DOMAIN and record.subject and record.namespace not in moved
        ]
        replies = {domain: _status(domain) for domain in domains}
        if unknown := [domain for domain in domains if replies[domain] is None]:
            self._asked = True
            asks = [(domain.namespace, domain.subject) for domain in unknown]
            replies.update(zip(unknown, await self._access.try_domains(asks), strict=True))
        for domain, reply in replies.items():
            match reply:
                case HeldBy(namespace, name):
                    _held(inventory, domain, ObjectKey(Kind.DOMAIN, namespace, name))
                case NoTenant(message):
                    _answered(inventory, domain.error(Rule.NO_TENANT, "", message))
                case Waiting(cause) | Unanswered(cause):
                    self._doubt(f"a dry run of a domain in {domain.namespace} failed: {cause}")

    async def _routes(self, inventory: Inventory, rule: RouteRule, records: list[Record]) -> None:
        judged = [
            one
            for one in records
            if one.hostnames and one.namespace and (one.terms or one.namespace not in rule.exempt)
        ]
        if not inventory.files and judged:
            self._doubt("stored routes were not compared with those of other namespaces")
        asks = list(self._asks(inventory, judged))
        self._asked |= bool(asks)
        replies = await self._access.try_routes([ask.write for ask in asks])

        for ask, reply in zip(asks, replies, strict=True):
            record = ask.record
            match reply:
                case Admitted():
                    inventory.admitted.update((record.identity, name) for name in ask.hostnames)
                case NoRouteRule():
                    self._doubt("the route rule is off, so a dry run says nothing about routes")
                case Waiting(cause) | Unanswered(cause):
                    what = "a claim" if record.terms else "an Ingress"
                    self._doubt(f"a dry run of {what} in {record.namespace} failed: {cause}")

        files = _Files(inventory, records)
        for ask, reply in zip(asks, replies, strict=True):
            if not isinstance(reply, Denied):
                continue
            named = (name for name in ask.hostnames if wording.quoted(name) in reply.message)
            hostname = next(named, ask.hostnames[0])
            if files.may_grant(ask.record, hostname):
                self._doubt(
                    "a dry run does not see the claims or the solver's route in the files; "
                    "apply those first"
                )
            elif not files.bring(ask.record, hostname, reply.cause):
                _answered(inventory, _denied(ask.record, hostname, reply.message))

    def _asks(self, inventory: Inventory, judged: list[Record]) -> Iterator[_Ask]:
        stored = (one.stored for one in inventory.records.values())
        recorded = {
            (one.namespace, name)
            for one in stored
            if one and one.asked
            for name in one.asked.details.unserved
        }
        for record in judged:
            if not record.asked or not (added := record.added_hostnames):
                continue
            names = [name for name in added if not templates.remedy(name)]
            if len(names) < len(added):
                self._doubt("a dry run cannot ask about a hostname that has a variable")
            namespace, details = record.namespace, record.asked.details
            if record.terms and names == added:
                write = ClaimWrite(namespace, record.name, details.claims, record.spec)
                if is_object_name(record.name):  # It goes into a URL.
                    yield _Ask(record, names, write)
            for name in () if record.terms else names:
                # An Ingress asks for more than a DNS or TLS name that the namespace has already.
                if name not in details.unserved or (namespace, name) not in recorded:
                    rest = len(record.hostnames) > 1, record.remedies.get(name, "")
                    yield _Ask(record, [name], Addition(namespace, name, details, *rest))

    def _doubt(self, text: str) -> None:
        self.doubts[text] = None


def _status(domain: Record) -> DomainReply | None:
    """What status says of a hostname that is already stored, if it is up to date."""
    fact = domain.stored.fact if domain.stored and not domain.adds.subject else None
    if not isinstance(fact, Fact) or not fact.report or fact.report.generation != fact.generation:
        return None
    return domain_fault(fact.report.message) if fact.report.reason in VIOLATIONS else Admitted({})


def _held(inventory: Inventory, domain: Record, holder: ObjectKey) -> None:
    seen = inventory.records.get(holder)
    # The files may take the hostname off a holder that the user can see.
    if seen is None or (seen is not domain and seen.subject == domain.subject):
        message = wording.hostname_held(domain.subject, holder.namespace, holder.name)
        side = Side(seen.place("hostname") if seen else CLUSTER, holder, "holds the hostname")
        _answered(inventory, domain.error(Rule.HOSTNAME, "hostname", message, side))


def _denied(record: Record, hostname: str, message: str) -> Finding:
    rule = Rule.CATCH_ALL if hostname == CATCH_ALL else Rule.ROUTE
    if record.terms:
        rule = Rule.CLAIM
    place = record.hostnames[hostname]
    return Finding(Severity.ERROR, rule, place, message, record.identity, hostname=hostname)


def _answered(inventory: Inventory, finding: Finding) -> None:
    inventory.findings.append(finding)
    inventory.answered.update(filter(None, [finding.about]))
