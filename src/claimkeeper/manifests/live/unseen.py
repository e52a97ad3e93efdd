"""Makes up for what the user may not list, with what status and a server dry run tell them."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from claimkeeper.cluster import dry_run
from claimkeeper.cluster.access import NAMESPACES, Access, Coverage
from claimkeeper.cluster.dry_run import Addition, ClaimWrite, Outcome, Reply
from claimkeeper.manifests.judge.inventory import Inventory
from claimkeeper.manifests.judge.routes import route_error
from claimkeeper.manifests.read.records import NAMESPACE, Record
from claimkeeper.manifests.read.schema import is_namespace_name, is_object_name
from claimkeeper.manifests.text import templates
from claimkeeper.manifests.text.findings import (
    CLUSTER,
    Finding,
    ObjectKey,
    Rule,
    Side,
    some_of,
)
from claimkeeper.rules import wording
from claimkeeper.rules.facts import VIOLATIONS, Fact, RouteFact
from claimkeeper.rules.routes.names import within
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

    def bring(self, record: Record, hostname: str, cause: Cause | None) -> bool:
        """Whether they pass the name on, or have the namespace's consent for it."""
        names_none = record.asked and not record.terms and not record.asked.details.claims
        if cause is Cause.CONSENT and names_none:
            return any(one.namespace == record.namespace for one in self._holders.get(hostname, ()))
        return cause is Cause.TAKEN and hostname in self._given_up


class Unseen:
    def __init__(self, access: Access, hidden: list[Coverage]) -> None:
        self._access, self._hidden = access, hidden
        self._asked = False
        # What is still unknown, each as the end of a sentence.
        self.doubts: dict[str, None] = {}

    def line(self) -> str:
        """All that could not be seen, in one sentence."""
        hidden = []
        if partly := [one.source.plural for one in self._hidden if one.listed]:
            own = some_of(namespace for one in self._hidden for namespace in one.listed)
            hidden.append(f"{', '.join(partly)} outside namespace {own}")
        if nowhere := sorted(one.source.plural for one in self._hidden if not one.listed):
            hidden.append(f"any {', '.join(nowhere)}")
        if self._access.settings_hidden:
            hidden.append("claimkeeper's settings")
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
        # A Namespace bears only on objects that raise a doubt of their own.
        for one in (one for one in self._hidden if one.source is not NAMESPACES):
            for namespace in one.refused:
                if not inventory.files or (one.source.key in list(Kind) and namespace in wanted):
                    self._doubt(f"ask for the right to list {one.source.plural} in {namespace}")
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
        replies = {domain: said for domain in domains if (said := _status(domain))}
        if unknown := [domain for domain in domains if domain not in replies]:
            self._asked = True
            asks = [(domain.namespace, domain.subject) for domain in unknown]
            replies.update(zip(unknown, await dry_run.try_domains(self._access, asks), strict=True))
        for domain, reply in replies.items():
            if reply.holder:
                _held(inventory, domain, ObjectKey(Kind.DOMAIN, *reply.holder))
            elif reply.outcome is Outcome.REFUSED:
                _answered(inventory, domain.error(Rule.NO_TENANT, "", reply.message))
            elif reply.outcome is not Outcome.ADMITTED:
                self._doubt(f"a dry run of a domain in {domain.namespace} failed: {reply.message}")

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
        replies = await dry_run.try_routes(self._access, [ask.write for ask in asks])

        refused = []
        for (record, hostnames, _), reply in zip(asks, replies, strict=True):
            if reply.outcome is Outcome.ADMITTED:
                inventory.admitted.update((record.identity, name) for name in hostnames)
            elif reply.outcome is Outcome.REFUSED:
                named = (name for name in hostnames if wording.quoted(name) in reply.message)
                refused.append((record, next(named, hostnames[0]), reply))
            elif reply.outcome is Outcome.RULE_OFF:
                self._doubt("the route rule is off, so a dry run says nothing about routes")
            else:
                what = "a claim" if record.terms else "an Ingress"
                self._doubt(f"a dry run of {what} in {record.namespace} failed: {reply.message}")

        files = _Files(inventory, records)
        for record, hostname, reply in refused:
            if files.may_grant(record, hostname):
                self._doubt(
                    "a dry run does not see the claims or the solver's route in the files; "
                    "apply those first"
                )
            elif not files.bring(record, hostname, reply.cause):
                _answered(inventory, route_error(record, hostname, reply.message))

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


def _status(domain: Record) -> Reply | None:
    """What status says of a hostname that is already stored, if it is up to date."""
    fact = domain.stored.fact if domain.stored and not domain.adds.subject else None
    if not isinstance(fact, Fact) or not fact.report or fact.report.generation != fact.generation:
        return None
    is_faulty = fact.report.reason in VIOLATIONS
    return dry_run.domain_fault(fact.report.message) if is_faulty else Reply(Outcome.ADMITTED)


def _held(inventory: Inventory, domain: Record, holder: ObjectKey) -> None:
    seen = inventory.records.get(holder)
    # The files may take the hostname off a holder that the user can see.
    if seen is None or (seen is not domain and seen.subject == domain.subject):
        message = wording.hostname_held(domain.subject, holder.namespace, holder.name)
        side = Side(seen.place("hostname") if seen else CLUSTER, holder, "holds the hostname")
        _answered(inventory, domain.error(Rule.HOSTNAME, "hostname", message, side))


def _answered(inventory: Inventory, finding: Finding) -> None:
    inventory.findings.append(finding)
    inventory.answered.update(filter(None, [finding.about]))
