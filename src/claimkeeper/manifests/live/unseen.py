"""Makes up for what the user may not list, with what status and a server dry run tell them."""

from claimkeeper.cluster.access import Access
from claimkeeper.cluster.dry_run import (
    Addition,
    Admitted,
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
from claimkeeper.manifests.read.schema import is_namespace_name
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
from claimkeeper.rules.facts import VIOLATIONS, Fact
from claimkeeper.rules.routes.names import CATCH_ALL, within
from claimkeeper.rules.routes.rule import RouteRule
from claimkeeper.rules.routes.verdict import Cause
from claimkeeper.rules.takoform.kinds import Kind

_DOUBTS_SHOWN = 3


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
            if is_needed and kind != NAMESPACE:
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
        added = [(record, hostname) for record in judged for hostname in record.added_hostnames]
        asks = [pair for pair in added if not templates.remedy(pair[1])]
        if len(asks) < len(added):
            self._doubt("a dry run cannot ask about a hostname that has a variable")
        self._asked |= bool(asks)
        replies = await self._access.try_routes(
            [Addition(one.namespace, name, as_claim=one.terms is not None) for one, name in asks]
        )

        given_up = {
            hostname
            for one in judged
            for hostname in (one.replaces.hostnames if one.replaces else ())
            if hostname not in one.hostnames
        }
        claims = [one for one in records if one.changes_claim]
        for (record, hostname), reply in zip(asks, replies, strict=True):
            others = (one for one in claims if one.namespace != record.namespace)
            match reply:
                case Admitted():
                    inventory.admitted.add((record.identity, hostname))
                case NoRouteRule():
                    self._doubt("the route rule is off, so a dry run says nothing about routes")
                case Denied(Cause.TAKEN) if hostname in given_up:
                    pass  # The files pass it on, and the warning about their order says how.
                case Denied() if any(within(hostname, n) for one in others for n in one.hostnames):
                    self._doubt("a dry run does not see the claims in the files; apply those first")
                case Denied(_, message):
                    _answered(inventory, _denied(record, hostname, message))
                case Waiting(cause) | Unanswered(cause):
                    what = "a claim" if record.terms else "an Ingress"
                    self._doubt(f"a dry run of {what} in {record.namespace} failed: {cause}")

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
    # The webhook's remedy is for the dry run's Ingress.
    if record.remedy and hostname == CATCH_ALL:
        message = f"a catch-all is refused: {record.remedy}"
    return Finding(Severity.ERROR, rule, record.hostnames[hostname], message, record.identity)


def _answered(inventory: Inventory, finding: Finding) -> None:
    inventory.findings.append(finding)
    inventory.answered.update(filter(None, [finding.about]))
