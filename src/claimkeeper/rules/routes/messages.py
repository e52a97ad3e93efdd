"""What the route rule says.

No message names another namespace, its objects or its other names, but for a claim that lets the
writer in.
"""

import re
from collections.abc import Iterable

from claimkeeper.rules.routes.claims import CLAIMS_ANNOTATION
from claimkeeper.rules.routes.names import CATCH_ALL
from claimkeeper.rules.routes.rivals import MAX_LOOKS
from claimkeeper.rules.routes.verdict import MAX_CHAIN, MAX_CLAIMS_PER_NAME, Cause, Limit, Verdict
from claimkeeper.rules.wording import quoted

# At the very end, where no user's text can stand.
_CAUSE = re.compile(r" \(cause: ([a-z-]+)\)\Z")
_SHARE = "ask its holder to share it with a HostnameClaim"
BY_AGE = "only age decides here, and the older route may have added its name later"
_NAME_A_HOST = "this route can match any host; name its hostnames"
_PREFIXES_SHOWN = 8
_LIMITS = {
    Limit.TWINS: (
        f"is in {MAX_CLAIMS_PER_NAME} HostnameClaims of this namespace already, which is the "
        "limit; edit one of those instead"
    ),
    Limit.CHAIN: (
        f"would make a chain of more than {MAX_CHAIN} claims, each within the one before, which "
        "is the limit; edit or remove one of those instead"
    ),
    Limit.BENEATH: (
        f"lies over more than {MAX_LOOKS} names, counting this write's other wildcards, which is "
        "the most that one write looks at; add narrower wildcards, in several steps"
    ),
}


def too_many_hostnames(count: int, limit: int) -> str:
    return (
        f"this write adds {count} hostnames, and one write may add at most {limit}; "
        "add them in several steps, or split the object"
    )


def with_cause(message: str, cause: Cause) -> str:
    return f"{message} (cause: {cause})"


def cause_of(refusal: str) -> Cause | None:
    """None for another refusal, and for a cause that only a later release knows."""
    found = _CAUSE.search(refusal)
    return next((cause for cause in Cause if found and cause == found[1]), None)


def without_cause(refusal: str) -> str:
    return _CAUSE.sub("", refusal)


def refusal(found: Verdict, remedy: str = "", *, named: Iterable[str] = ()) -> str:
    """Why a name may not be added. `remedy` is the reader's, and `named` the object's claims."""
    name = found.hostname
    if found.cause is Cause.CONSENT:
        return _consent(found, named)
    if name == CATCH_ALL:
        allowed = "an administrator allows catch-alls with routes.allowCatchAll"
        how = f"only {allowed}" if found.cause is Cause.CATCH_ALL else "all names are claimed"
        return f"a catch-all is refused: {remedy or _NAME_A_HOST} ({how}){_contact(found.contact)}"
    if found.cause is Cause.RESERVED:
        return (
            f"hostname {quoted(name)} is reserved for other namespaces; choose another hostname, "
            "or ask an administrator to add this namespace to routes.reserved"
        )
    if found.cause is Cause.PATH:
        return _outside_loan(found, remedy)
    if found.limit:
        return f"hostname {quoted(name)} {_LIMITS[found.limit]}"
    if found.is_dormant:
        return (
            f"hostname {quoted(name)} overlaps another namespace's claim, which is out of force "
            "but which a member of this zone could bring back; choose another, or ask an "
            f"administrator to delete that claim{_contact(found.contact)}"
        )
    other = "choose another"
    if found.own_name:
        other = f"choose {quoted(found.own_name)} or a name beneath it"
    elif found.cause in (Cause.COVERS, Cause.PUBLIC_SUFFIX):
        other = "name the hosts that you serve"
    return f"{_fault(found)}; {other}, or {_ask(found)}"


def conflict(found: Verdict, remedy: str = "", *, named: Iterable[str] = ()) -> str:
    """The same of a stored route. Where age decides, that is no proof of who was first."""
    if found.cause in (Cause.CONSENT, Cause.PATH, Cause.LIMIT):
        return refusal(found, remedy, named=named)
    if found.hostname == CATCH_ALL:
        return f"this route is a catch-all: {remedy or _NAME_A_HOST}{_contact(found.contact)}"
    if found.cause is Cause.RESERVED:
        return (
            f"hostname {quoted(found.hostname)} is reserved for other namespaces; remove it here, "
            "or ask an administrator to share or move it with routes.reserved"
        )
    message = f"{_fault(found, stored=True)}; remove it here, or {_ask(found)}"
    return f"{message}; {BY_AGE}" if found.rival else message


def _consent(found: Verdict, named: Iterable[str]) -> str:
    hostname = f"hostname {quoted(found.hostname)}"
    if found.exposed_to:
        return (
            f"{hostname} is not borrowed from the claim {found.exposed_to}, which this object "
            "names and which could therefore take it; give the borrowed hostnames an object of "
            "their own, or keep this one with a HostnameClaim; if that claim is to lend it, "
            "apply the claim first"
        )
    lender = found.lenders[0].reference
    what = f"{_lent(found)} of {hostname}" if found.prefixes else hostname
    line = f"{CLAIMS_ANNOTATION}: {','.join(sorted({*named, lender}))}"
    return (
        f"the claim {lender} offers this namespace {what}, and the lender can receive these "
        f"requests too; to accept that, add this line under metadata.annotations: {line}"
        f"{_contact(found.contact)}"
    )


def _outside_loan(found: Verdict, remedy: str) -> str:
    if not remedy:
        remedy = "keep every path of the route within that"
        if any(prefix.endswith("/") for prefix in found.prefixes):
            remedy += " (a route's path that ends in / can also match without it)"
    return (
        f"this namespace is lent only {_lent(found)} of hostname {quoted(found.hostname)}, and "
        f"this route may reach further: {remedy}{_contact(found.contact)}"
    )


def _lent(found: Verdict) -> str:
    shown = ", ".join(map(quoted, found.prefixes[:_PREFIXES_SHOWN]))
    more = len(found.prefixes) - _PREFIXES_SHOWN
    return f"the paths that begin with {shown}" + (f" or {more} more" if more > 0 else "")


def too_many_stored(count: int, limit: int) -> str:
    return (
        f"this namespace would have {count} hostnames in its routes and claims, and "
        f"routes.maxHostnamesPerNamespace is {limit}; remove some, or ask an administrator to "
        "raise that value"
    )


def too_many_parents(limit: int) -> str:
    return (
        f"the hostnames of one write may lie in at most {limit} different parent domains; add them "
        "in several steps, or split the object"
    )


def too_many_claims(count: int, limit: int) -> str:
    return (
        f"the hostnames of this write rest on {count} claims, and one write may rest on at most "
        f"{limit}; add them in several steps, or merge those claims"
    )


def for_solver(refusal: str, namespace: str) -> str:
    """The refusal with its remedy, for a route that cert-manager has made."""
    return (
        f"{refusal}; this is cert-manager's HTTP-01 solver, which is admitted once the hostname's "
        f"own route is attached to a Gateway in {quoted(namespace)}"
    )


def _fault(found: Verdict, *, stored: bool = False) -> str:
    taken = "is also used by another namespace" if stored else "belongs to another namespace"
    faults = {
        Cause.CLAIMED: "is claimed for other namespaces",
        Cause.PUBLIC_SUFFIX: "is a wildcard on a public suffix, which covers others' domains",
        Cause.TAKEN: taken,
        Cause.COVERS: "covers a name that belongs to others",
        Cause.COVERED: "lies beneath another namespace's wildcard",
    }
    return f"hostname {quoted(found.hostname)} {faults[found.cause]}"


def _ask(found: Verdict) -> str:
    if found.cause is Cause.PUBLIC_SUFFIX:
        ask = "ask an administrator for a ClusterHostnameClaim that lists the wildcard"
    elif found.cause is Cause.COVERS:
        ask = "ask an administrator, whose claims can share what lies beneath it"
    elif found.cause is Cause.CLAIMED:
        ask = "ask the claim's owner to add this namespace to sharedWith"
    else:
        ask = _SHARE
    return ask + _contact(found.contact)


def _contact(contact: str) -> str:
    return f"; contact: {quoted(contact)}" if contact else ""
