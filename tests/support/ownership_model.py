"""The rule for routes and claims, as a model that imports nothing of claimkeeper's.

It looks at everything that is stored for each answer, and keeps no index. Reservations, and the
limits on the size of a write, are left out.
"""

from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

ADMITTING = ("exempt", "held", "member", "lent", "free")
LONGEST_CHAIN, MOST_TWINS = 8, 4
# Beside every single label, those that the tests use.
_PUBLIC_SUFFIXES = ("co.uk",)


@dataclass(frozen=True, eq=False)
class Thing:
    """A route, a claim, or a Namespace, whose `terms` are its labels."""

    kind: str
    namespace: str
    name: str
    hostnames: tuple = ()
    # A claim's spec, as it was written.
    terms: dict = field(default_factory=dict)
    # The references in its annotation.
    named: tuple = ()
    # The only paths that a route matches. None of them stands for all.
    paths: tuple = ()
    # Those of `hostnames` that a route asks only of DNS.
    unserved: tuple = ()
    solver: bool = False
    # The namespaces of the Gateways that a route is attached to.
    gateways: tuple = ()
    created: str = ""

    def __repr__(self):
        return " ".join(f"{name}={value}" for name, value in vars(self).items() if value)

    @property
    def key(self):
        return self.kind, self.namespace, self.name

    @property
    def is_claim(self):
        return "HostnameClaim" in self.kind

    @property
    def reference(self):
        return f"{self.namespace}/{self.name}" if self.namespace else self.name

    @property
    def lenders(self):
        """A reference to a claim of its own namespace names nothing."""
        return {one for one in self.named if not one.startswith(f"{self.namespace}/")}

    @property
    def borrows(self):
        """A wildcard, or a name for DNS, leaves the whole route unconfined."""
        acts_on_hosts = self.unserved or any("*" in name for name in self.hostnames)
        return bool(self.lenders and self.paths and not acts_on_hosts)

    def holds(self, name):
        return not (self.solver or self.borrows or name in self.unserved)


class Link(NamedTuple):
    name: str
    claims: list


@cache
def reaches(pattern, name):
    """Whether the pattern equals or covers the name."""
    above, below = pattern.split(".")[::-1], name.split(".")[::-1]
    return above == below or (
        above[-1] == "*" and len(below) >= len(above) and below[: len(above) - 1] == above[:-1]
    )


def beneath(name, wildcard):
    return name != wildcard and reaches(wildcard, name)


def depth(name):
    return name.count("."), "*" not in name


def inside(paths, prefixes):
    return all(path.startswith(tuple(prefixes)) for path in paths)


def added(old, new):
    """The names on which a write is judged."""
    if old is None or old.lenders != new.lenders or old.solver or new.solver:
        return list(new.hostnames)
    narrows = old.borrows and new.borrows and inside(new.paths, old.paths)
    if (old.borrows or new.borrows) and not narrows:
        return list(new.hostnames)
    return [
        name
        for name in new.hostnames
        if name not in old.hostnames
        or (name in old.unserved and name not in new.unserved)
        or (name == "*" and not new.is_claim)
    ]


def causes(things, new, exempt=()):
    """By each name that the write adds. `things` has the version that it replaces, if any."""
    if not new.namespace:
        return {}
    old = next((one for one in things if one.key == new.key), None)
    world = World([one for one in things if not (one is old and new.is_claim)], exempt)
    return {name: world.cause(new, name) for name in added(old, new)}


def admits(things, new, exempt=()):
    return all(cause in ADMITTING for cause in causes(things, new, exempt).values())


class World:
    def __init__(self, things, exempt=()):
        self._things = sorted(things, key=lambda one: (one.created, one.namespace, one.name))
        self._exempt, self._chains = exempt, {}
        self._labels = {one.name: one.terms for one in things if one.kind == "Namespace"}
        uses = [(name, one) for one in self._things for name in one.hostnames]
        self._claims = [(name, one) for name, one in uses if one.is_claim]
        self._routes = [(name, one) for name, one in uses if not one.is_claim and name != "*"]

    def chain(self, name):
        if name not in self._chains:
            above = [(listed, one) for listed, one in self._claims if reaches(listed, name)]
            above.sort(key=lambda use: (depth(use[0]), use[1].namespace != ""))
            links = []
            for listed, claim in above:
                joins = bool(links) and links[-1].name == listed
                if not claim.namespace and not joins:
                    links = [Link(listed, [claim])]
                elif not claim.namespace or self._follows(links, listed, claim):
                    if not joins:
                        links.append(Link(listed, []))
                    links[-1].claims.append(claim)
            self._chains[name] = links
        return self._chains[name]

    def deciding(self, name):
        return links[-1] if (links := self.chain(name)) else None

    def in_force(self, claim, name):
        return any(link.name == name and claim in link.claims for link in self.chain(name))

    def offering(self, namespace):
        """The namespaces with a claim that shares with this one, is open to it, or lends to it."""
        return {
            claim.namespace
            for _, claim in self._claims
            for part in (claim.terms, *claim.terms.get("paths", ()))
            if any(self._is_in(namespace, part.get(key)) for key in ("sharedWith", "openTo"))
        }

    def cause(self, new, name):
        if new.namespace in self._exempt and not new.is_claim:
            return "exempt"
        found = "held" if not new.is_claim and self._has(new, name) else self._by_right(new, name)
        return "consent" if found in ADMITTING and self._exposes(new, name) else found

    def _by_right(self, new, name):
        me, link = new.namespace, self.deciding(name)
        if self._is_public(name):
            return "public-suffix"
        if link and not self._admitting(link, me, name):
            return self._as_borrower(new, link)
        is_listed = link and link.name == name
        if obstacle := self._over_peers(new, link) if is_listed else self._first_come(new, name):
            return obstacle
        if new.is_claim and is_listed and {one.namespace for one in link.claims} - {"", me}:
            return "claimed"
        if new.is_claim and self._is_too_many(new, name):
            return "limit"
        if link and not is_listed and self._is_awaited(new, link, name):
            return "claimed"
        if link and self._lacks_consent(new, link, name):
            return "consent"
        return "member" if is_listed else "free"

    def _follows(self, links, name, claim):
        """A namespace's second claim for a name does not rest on its first."""
        for link in reversed(links):
            twins = [one for one in link.claims if one.namespace == claim.namespace]
            if before := [one for one in link.claims if link.name != name or one not in twins]:
                is_named = not claim.lenders or any(c.reference in claim.lenders for c in before)
                return is_named and self._admitting(Link(link.name, before), claim.namespace, name)
        return not claim.lenders

    def _is_in(self, namespace, audience):
        audience = audience or {}
        selector, labels = audience.get("namespaceSelector"), self._labels.get(namespace, {})
        return namespace in audience.get("namespaces", ()) or (
            selector is not None and selector.get("matchLabels", {}).items() <= labels.items()
        )

    def _is_member(self, namespace, claims):
        return any(
            namespace == one.namespace or self._is_in(namespace, one.terms.get("sharedWith"))
            for one in claims
        )

    def _admitting(self, link, namespace, name):
        def opens(audience):
            own = f"{namespace}{link.name[1:]}"
            is_own = name == own or name.endswith(f".{own}")
            return self._is_in(namespace, audience) and (is_own or not audience.get("ownNameOnly"))

        return [
            one
            for one in link.claims
            if self._is_member(namespace, [one])
            or (name != link.name and opens(one.terms.get("openTo")))
        ]

    def _exposes(self, new, name):
        """Whether a lender that the object names for another hostname could claim this one."""
        me, link = new.namespace, self.deciding(name)
        lenders = {one.partition("/")[0] for one in new.lenders if "/" in one}
        chain = [claim for one in self.chain(name) for claim in one.claims]
        if _owns(me, chain) or any(one.namespace and one.reference in new.lenders for one in chain):
            return False
        return len(new.hostnames) > 1 and any(
            not link or self._admitting(link, lender, name) for lender in lenders
        )

    def _at(self, name):
        return [one for used, one in self._routes if used == name]

    def _has(self, new, name):
        own = [one for one in self._at(name) if one.namespace == new.namespace]
        return (
            any(one.holds(name) for one in own)
            or (name in new.unserved and any(name in one.unserved for one in own))
            or (new.solver and self._is_sponsored(new, name))
        )

    def _is_sponsored(self, solver, name):
        return any(one.holds(name) and solver.namespace in one.gateways for one in self._at(name))

    def _is_public(self, name):
        is_suffix = name.startswith("*.") and (name.count(".") == 1 or name[2:] in _PUBLIC_SUFFIXES)
        return is_suffix and not any(n == name and not one.namespace for n, one in self._claims)

    def _as_borrower(self, new, link):
        loans = [
            (one.reference, loan["prefix"])
            for one in link.claims
            for loan in one.terms.get("paths", ())
            if self._is_in(new.namespace, loan["sharedWith"])
        ]
        if new.is_claim or not loans:
            return "claimed"
        if not (prefixes := [prefix for lender, prefix in loans if lender in new.lenders]):
            return "consent"
        return "lent" if new.borrows and inside(new.paths, prefixes) else "path"

    def _trusted(self, namespace, name):
        """Trust passes outward only."""
        trusted = {r for one in self._at(name) if one.namespace == namespace for r in one.lenders}
        for listed, claim in sorted(self._claims, key=lambda use: depth(use[0]), reverse=True):
            is_followed = claim.namespace == namespace or claim.reference in trusted
            trusted |= claim.lenders if is_followed and reaches(listed, name) else set()
        return trusted

    def _is_excused(self, other, name, claim):
        """Trust alone excuses no route, which could lie in wait for a claim that it has guessed."""
        if claim.reference not in self._trusted(other.namespace, name):
            return False
        if other.is_claim or self._has(claim, name):
            return True
        after = World([*self._things, claim], self._exempt)
        near = [one for one in claim.hostnames if reaches(one, name) or reaches(name, one)]
        if not any(after.in_force(claim, one) for one in near):
            return True
        chain = after.chain(name)
        return any(claim in link.claims for link in chain) and (
            after._admitting(chain[-1], other.namespace, name)
            or after._as_borrower(other, chain[-1]) == "lent"
        )

    def _is_in_the_way(self, other, name, new):
        if other.namespace == new.namespace:
            return False
        if other.namespace and new.is_claim and self._is_excused(other, name, new):
            return False
        if other.is_claim:
            return self.in_force(other, name)
        link = self.deciding(name)
        if other.namespace in self._exempt:
            is_given = link and link.name == name
            return not ("*" in name or other.solver or name in other.unserved or is_given)
        if other.solver and (self._is_sponsored(other, name) or other.namespace in new.gateways):
            return False
        if not link or self._admitting(link, other.namespace, name):
            return True
        return self._is_open_again(link, new.namespace)

    def _is_open_again(self, link, me):
        """Whether a fellow member has a claim in the link, by whose edit anyone can come back."""
        owners = {one.namespace for one in link.claims} - {"", me}
        return any(self._is_peer(me, owner, link) for owner in owners)

    def _is_awaited(self, new, link, name):
        """Whether such an edit would bring another's claim over the name into force."""
        others = [(listed, one) for listed, one in self._claims if one.namespace != new.namespace]
        lenders = {one.reference for listed, one in others if listed == link.name}
        return self._is_open_again(link, new.namespace) and any(
            (reaches(listed, name) or reaches(name, listed))
            and listed != link.name
            and self.deciding(listed) == link
            and (not one.lenders or one.lenders & lenders)
            for listed, one in others
        )

    def _covered_by(self, new, wildcard):
        """What is in the way beneath a wildcard. A team's inner claim answers for its borrowers."""
        me = new.namespace
        for name, other in self._claims + self._routes:
            if not (beneath(name, wildcard) and self._is_in_the_way(other, name, new)):
                continue
            inner = [link for link in self.chain(name) if beneath(link.name, wildcard)]
            if other.is_claim:
                is_let_in = any(_owns(me, link.claims) for link in inner[:-1])
                if not (other.namespace and is_let_in):
                    yield name, other
            elif not inner or (
                self._is_member(me, inner[-1].claims)
                and self._is_guarded(other.namespace, me, inner[-1])
            ):
                yield name, other

    def _is_peer(self, namespace, of, link):
        return self._is_member(namespace, [one for one in link.claims if one.namespace != of])

    def _is_guarded(self, namespace, of, link):
        return namespace in self._exempt or self._is_peer(namespace, of, link)

    def _over_peers(self, new, link):
        me = new.namespace
        for name, other in self._covered_by(new, link.name):
            last, first = self.deciding(name), self.chain(name)[0]
            if last.name == name and self._is_member(me, last.claims):
                continue
            zone = first if beneath(first.name, link.name) else link
            if not other.namespace or self._is_guarded(other.namespace, me, zone):
                return "covers"
        return None

    def _first_come(self, new, name):
        me, link = new.namespace, self.deciding(name)
        if name == "*":
            return "catch-all"
        if any(self._is_in_the_way(one, name, new) for one in self._at(name)):
            return "taken"
        if any(self._covered_by(new, name)):
            return "covers"
        over = [(used, one) for used, one in self._routes if beneath(name, used)]
        own = [depth(used) for used, one in over if one.namespace == me and one.holds(used)]
        for wildcard, other in over:
            is_outer = link and reaches(wildcard, link.name)
            if is_outer and not self._wrongs(other.namespace, wildcard, me, name):
                continue
            is_sheltered = me not in self._exempt and any(d >= depth(wildcard) for d in own)
            if self._is_in_the_way(other, wildcard, new) and not is_sheltered:
                return "covered"
        return None

    def _wrongs(self, owner, wildcard, me, name):
        """Whether a route at or above the deciding link would cover a name that was there first."""
        outer, (first, *_), last = self.deciding(wildcard), self.chain(name), self.deciding(name)
        is_over = last.name == wildcard or self._is_member(owner, last.claims)
        if me in self._exempt or not (is_over and outer and outer.name == wildcard):
            return is_over and me in self._exempt
        zone = first if beneath(first.name, wildcard) else outer
        return self._is_peer(me, owner, last) and self._is_peer(me, owner, zone)

    def _is_too_many(self, new, name):
        own = [(listed, one) for listed, one in self._claims if one.namespace == new.namespace]
        if sum(listed == name for listed, _ in own) >= MOST_TWINS:
            return True
        after = World([*self._things, new], self._exempt)
        for end in {name, *(listed for listed, _ in self._claims if beneath(listed, name))}:
            chain = after.chain(end)
            if chain and not chain[0].claims[0].namespace and beneath(chain[0].name, name):
                continue  # It starts afresh further in.
            counted = {(link.name, one) for link in chain for one in link.claims if one.namespace}
            counted |= {(n, one) for n, one in (*own, (name, new)) if reaches(n, end)}
            is_the_clusters = bool(chain) and not chain[0].claims[0].namespace
            if len(counted) + is_the_clusters > LONGEST_CHAIN:
                return True
        return False

    def _lacks_consent(self, new, link, name):
        admitting = self._admitting(link, new.namespace, name)
        if any(one.namespace in ("", new.namespace) for one in admitting):
            return False
        if not new.is_claim and _owns(new.namespace, self._at(name)):
            return False
        return not any(one.reference in new.lenders for one in admitting)


def _owns(namespace, things):
    return any(one.namespace == namespace for one in things)
