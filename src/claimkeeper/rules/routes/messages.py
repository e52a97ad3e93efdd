"""What the route rule says. No message names another namespace, its objects or its other names."""

import re

from claimkeeper.rules.routes.chains import Link
from claimkeeper.rules.routes.names import CATCH_ALL
from claimkeeper.rules.routes.verdict import MAX_CLAIMS_PER_NAME, Cause, Verdict
from claimkeeper.rules.wording import (
    quoted,
)

# At the very end, where no user's text can stand.
_CAUSE = re.compile(r" \(cause: ([a-z-]+)\)\Z")
_SHARE = "ask its holder to share it with a HostnameClaim"
MORE_CONFLICTS = "there may be more conflicts; `claimkeeper check --cluster --routes` lists them"
BY_AGE = "only age decides here, and the older route may have added its name later"
_NAME_A_HOST = "this route can match any host; name its hostnames"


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


def refusal(found: Verdict, remedy: str = "") -> str:
    """Why a name may not be added. `remedy` is that of a catch-all's mention."""
    name = found.hostname
    if name == CATCH_ALL:
        allowed = "an administrator allows catch-alls with routes.allowCatchAll"
        how = f"only {allowed}" if found.cause is Cause.CATCH_ALL else "all names are claimed"
        return f"a catch-all is refused: {remedy or _NAME_A_HOST} ({how}){_contact(found.contact)}"
    if found.cause is Cause.RESERVED:
        return (
            f"hostname {quoted(name)} is reserved for other namespaces; choose another hostname, "
            "or ask an administrator to add this namespace to routes.reserved"
        )
    if found.cause is Cause.LIMIT:
        return (
            f"hostname {quoted(name)} is in {MAX_CLAIMS_PER_NAME} HostnameClaims of this namespace "
            "already, which is the limit; edit one of those instead"
        )
    other = "name the hosts that you serve" if found.cause is Cause.COVERS else "choose another"
    return f"{_fault(found)}; {other}, or {_ask(found)}"


def conflict(found: Verdict, remedy: str = "") -> str:
    """The same of a stored route. Where age decides, that is no proof of who was first."""
    if found.hostname == CATCH_ALL:
        return f"this route is a catch-all: {remedy or _NAME_A_HOST}{_contact(found.contact)}"
    if found.cause is Cause.RESERVED:
        return (
            f"hostname {quoted(found.hostname)} is reserved for other namespaces; remove it here, "
            "or ask an administrator to share or move it with routes.reserved"
        )
    message = f"{_fault(found, stored=True)}; remove it here, or {_ask(found)}"
    return f"{message}; {BY_AGE}" if found.rival else message


def borrowed(hostname: str, lender: Link) -> str:
    return (
        f"hostname {quoted(hostname)} is in another namespace's HostnameClaim, so others may "
        f"receive its requests{_contact(lender.contact)}"
    )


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
        f"{refusal}; this is cert-manager's HTTP-01 solver, which is made in its Certificate's "
        f"namespace: if {quoted(namespace)} holds a shared Gateway, add it to "
        "routes.exemptNamespaces"
    )


def put_in_conflict(hostname: str, kind: str, namespace: str, name: str) -> str:
    """For the administrator who writes a ClusterHostnameClaim."""
    return (
        f"{kind} {namespace}/{name} has hostname {quoted(hostname)}, and is in conflict with this "
        "claim; share the claim with that namespace, or change the route"
    )


def _fault(found: Verdict, *, stored: bool = False) -> str:
    taken = "is also used by another namespace" if stored else "belongs to another namespace"
    faults = {
        Cause.CLAIMED: "is claimed for other namespaces",
        Cause.TAKEN: taken,
        Cause.COVERS: "covers a name that belongs to others",
        Cause.COVERED: "lies beneath another namespace's wildcard",
    }
    return f"hostname {quoted(found.hostname)} {faults[found.cause]}"


def _ask(found: Verdict) -> str:
    if found.cause is Cause.COVERS:
        ask = "ask an administrator for a ClusterHostnameClaim on the wildcard"
    elif found.cause is Cause.CLAIMED:
        ask = "ask the claim's owner to add this namespace to sharedWith"
    else:
        ask = _SHARE
    return ask + _contact(found.contact)


def _contact(contact: str) -> str:
    return f"; contact: {quoted(contact)}" if contact else ""
