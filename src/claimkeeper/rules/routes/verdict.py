"""Whether a namespace may add a hostname. Admission, stored conflicts, `who` and `check` ask here.

docs/claims.md has the same steps as a table.
"""

from enum import StrEnum
from itertools import islice
from typing import NamedTuple

from claimkeeper.rules.routes.chains import Link, Ownership
from claimkeeper.rules.routes.claims import RESERVATION, ClaimFact
from claimkeeper.rules.routes.names import CATCH_ALL, is_wildcard, within

# A wildcard is refused over more of other namespaces' claimed names than this, even if none of
# them is in force, since each has to be looked at.
MAX_CLAIMS_BENEATH = 64
# Every verdict on a name goes through all of its claims.
MAX_CLAIMS_PER_NAME = 4


class Cause(StrEnum):
    """The values are stable: a refusal ends with one, for programs to read."""

    EXEMPT = "exempt"
    MEMBER = "member"
    # No claim gives the name, and nobody else has it. Also a catch-all, where those are allowed.
    FREE = "free"

    RESERVED = "reserved"
    CLAIMED = "claimed"
    CATCH_ALL = "catch-all"
    TAKEN = "taken"
    # A wildcard over another's name, and a name under another's wildcard.
    COVERS = "covers"
    COVERED = "covered"
    LIMIT = "limit"

    @property
    def admits(self) -> bool:
        return self in (Cause.EXEMPT, Cause.MEMBER, Cause.FREE)


class Verdict(NamedTuple):
    hostname: str
    # What decides for a namespace that does not have the name yet.
    cause: Cause
    # A stored route of the namespace has exactly this name, so it is admitted whatever the cause.
    held: bool = False
    # The link that grants the name, or refuses it, or under which it is free.
    link: Link | None = None
    # The name and the namespace of a route that is in the way.
    rival: tuple[str, str] | None = None
    # The namespace's own wildcard, where only that outweighs another's above the name.
    shelter: str | None = None
    # Further chains that were looked at, by their last links.
    beneath: tuple[Link, ...] = ()

    @property
    def admitted(self) -> bool:
        return self.held or self.cause.admits

    @property
    def contact(self) -> str:
        """Whom to ask, if a claim refuses the name."""
        by_claim = self.link and not self.cause.admits and not self.rival
        return self.link.contact if self.link and by_claim else ""

    def lender(self, namespace: str) -> Link | None:
        """Another namespace's claim through which alone the name is admitted."""
        if self.held or not self.cause.admits or not self.link:
            return None
        return next((one for one in self.link.back() if one.namespace not in ("", namespace)), None)

    def claims(self) -> dict[ClaimFact, None]:
        """The stored claims that it rests on, as an ordered set."""
        links = (one for last in (self.link, *self.beneath) if last for one in last.back())
        return {claim: None for link in links for claim in link.claims if claim.kind != RESERVATION}


def verdict(known: Ownership, namespace: str, hostname: str, *, as_claim: bool = False) -> Verdict:
    """`as_claim`: a HostnameClaim adds the name, so no exemption or stored route entitles it."""
    if as_claim:
        return _on_claim(known, namespace, hostname)
    if namespace in known.rule.exempt:
        return Verdict(hostname, Cause.EXEMPT)
    held = hostname != CATCH_ALL and known.holdings.uses(namespace, hostname)
    found = _by_right(known, namespace, hostname)
    return found._replace(held=True) if held else found


def _on_claim(known: Ownership, namespace: str, hostname: str) -> Verdict:
    found = _by_right(known, namespace, hostname)
    if not found.cause.admits:
        return found
    # Also one that is not in force, since that can change without a write that could be refused.
    twins = [claim for claim in known.holdings.claims(hostname) if claim.namespace]
    if others := [claim for claim in twins if claim.namespace != namespace]:
        return Verdict(hostname, Cause.CLAIMED, link=Link(hostname, others[:1], None))
    if len(twins) >= MAX_CLAIMS_PER_NAME:
        return Verdict(hostname, Cause.LIMIT, link=Link(hostname, twins, None))
    return found


def _by_right(known: Ownership, namespace: str, hostname: str) -> Verdict:
    rule, labels_of = known.rule, known.holdings.labels
    if last := known.last_link(hostname):
        if granting := last.granting(namespace, labels_of):
            return Verdict(hostname, Cause.MEMBER, link=granting)
        if not last.opens(hostname, namespace, labels_of):
            reserved = all(claim.kind == RESERVATION for claim in last.claims)
            return Verdict(hostname, Cause.RESERVED if reserved else Cause.CLAIMED, link=last)
    if hostname == CATCH_ALL:
        return Verdict(hostname, Cause.FREE if rule.allow_catch_all else Cause.CATCH_ALL)

    found = Verdict(hostname, Cause.FREE, link=last)
    if other := _other_user(known, namespace, hostname):
        return found._replace(cause=Cause.TAKEN, rival=(hostname, other))
    if is_wildcard(hostname):
        found = _beneath(known, namespace, found)
    return _above(known, namespace, found) if found.cause.admits else found


def _beneath(known: Ownership, namespace: str, free: Verdict) -> Verdict:
    rule, holdings, wildcard = known.rule, known.holdings, free.hostname
    looked_at = [] if free.link is None else [free.link]
    reserved = (name for name in rule.reserved if within(name, wildcard))
    claimed = islice(holdings.claimed_within(wildcard, namespace), MAX_CLAIMS_BENEATH + 1)
    for count, name in enumerate((*islice(reserved, 1), *claimed)):
        if count == MAX_CLAIMS_BENEATH:
            return Verdict(wildcard, Cause.COVERS, beneath=tuple(looked_at))
        if (last := known.last_link(name)) is None:
            continue
        for link in last.back():
            if link.namespace != namespace and within(link.hostname, wildcard):
                return Verdict(wildcard, Cause.COVERS, link=link, beneath=tuple(looked_at))
        looked_at.append(last)
    if rival := next(iter(holdings.used_within(wildcard, rule.exempt | {namespace})), None):
        return free._replace(cause=Cause.COVERS, rival=rival)
    return free._replace(beneath=tuple(looked_at))


def _above(known: Ownership, namespace: str, free: Verdict) -> Verdict:
    shelter = None
    for wildcard in known.wildcards_above(free.hostname):
        if free.link and within(free.link.hostname, wildcard):
            break
        if shelter is None and known.holdings.uses(namespace, wildcard):
            shelter = wildcard
        if other := _other_user(known, namespace, wildcard):
            if shelter and namespace not in known.rule.exempt:
                return free._replace(shelter=shelter)
            return free._replace(cause=Cause.COVERED, rival=(wildcard, other))
    return free


def _other_user(known: Ownership, namespace: str, hostname: str) -> str | None:
    users = known.holdings.users(hostname)
    return next((one for one in users if one != namespace and one not in known.rule.exempt), None)
