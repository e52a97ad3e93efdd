"""What several findings of an audit have in common, and the one remedy for them all."""

from claimkeeper.manifests.text.findings import Root
from claimkeeper.rules.routes.chains import Ownership
from claimkeeper.rules.routes.names import CATCH_ALL
from claimkeeper.rules.routes.verdict import Cause, Verdict, is_on_public_suffix
from claimkeeper.rules.wording import quoted

# Beneath a team's own wildcard, a stranger or two are intruders. So many are tenants.
_TENANTS_OF_A_FALLBACK = 3
_IF_PLATFORMS = "if it is the platform's, move it to an exempt namespace"
_OR_PLAN = "--suggest-claims prints the claims for a use that is meant"


def wildcard_in(found: Verdict, namespace: str) -> tuple[str, str] | None:
    """The wildcard, and its namespace, on either side of the conflict of that namespace's route."""
    if found.cause is Cause.COVERED:
        return found.rival
    return (found.hostname, namespace) if found.cause is Cause.COVERS else None


def is_fallback(known: Ownership, wildcard: str, namespace: str) -> bool:
    seen = {namespace, *known.rule.exempt}
    enough = len(seen) + _TENANTS_OF_A_FALLBACK
    for _, user in known.holdings.used_within(wildcard, seen):
        seen.add(user)
        if len(seen) == enough:
            return not is_on_public_suffix(wildcard)
    return False


def root_of(known: Ownership, found: Verdict, namespace: str) -> Root:
    """Of the conflict of a stored route in that namespace."""
    if found.hostname == CATCH_ALL:
        return Root("a catch-all can match any host", f"{_IF_PLATFORMS}; otherwise name its hosts")
    wildcard, owner = wildcard_in(found, namespace) or (found.hostname, namespace)
    what = f"the wildcard {quoted(wildcard)} of namespace {owner}"
    if found.cause in (Cause.COVERS, Cause.COVERED, Cause.PUBLIC_SUFFIX):
        if is_on_public_suffix(wildcard) and not known.claims(wildcard):
            return Root(f"{what} is on a public suffix", "name the hosts that it serves instead")
        if is_fallback(known, wildcard, owner):
            return Root(
                f"{what} is a fallback route over other namespaces' names",
                f"{_IF_PLATFORMS}; otherwise remove it",
            )
        return Root(
            f"{what} lies over other namespaces' names",
            f"remove the side that should not have them; {_OR_PLAN}",
        )
    if found.cause is Cause.TAKEN or not found.link:
        return Root(
            f"several namespaces use {quoted(found.hostname)}",
            f"remove it where it does not belong; {_OR_PLAN}",
        )
    claimed = quoted(found.link.hostname)
    if found.cause is Cause.CONSENT:
        return Root(
            f"routes do not name the claim that lends them paths of {claimed}",
            "give each a route of its own with the annotation, which --suggest-claims prints",
        )
    if found.cause is Cause.PATH:
        return Root(f"routes leave the lent paths of {claimed}", "keep each within its loan")
    return Root(
        f"{claimed} is {found.cause} for other namespaces",
        f"remove these hostnames, or have those namespaces let in; {_OR_PLAN}",
    )
