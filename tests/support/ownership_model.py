"""The table of routes and claims, as a model that imports nothing of claimkeeper's."""

from dataclasses import dataclass


@dataclass(eq=False)
class Use:
    """A route or a claim with one name. The audiences are lists of namespaces."""

    namespace: str
    name: str
    is_claim: bool
    shared: list
    opened: list


def reaches(pattern, name):
    """Whether the pattern equals or covers the name."""
    above, below = pattern.split(".")[::-1], name.split(".")[::-1]
    return above == below or (
        above[-1] == "*" and len(below) >= len(above) and below[: len(above) - 1] == above[:-1]
    )


def depth(name):
    return name.count("."), "*" not in name


def chain(things, name):
    claims = [one for one in things if one.is_claim and reaches(one.name, name)]
    claims.sort(key=lambda one: (depth(one.name), one.namespace != ""))
    start = max((depth(one.name) for one in claims if not one.namespace), default=(-1, False))
    kept = []
    for one in (one for one in claims if depth(one.name) >= start):
        if not (one.namespace and kept) or is_member(kept, one.namespace) or is_open(kept, one):
            kept.append(one)
    return kept


def is_member(claims, namespace):
    return any(namespace in (one.namespace, *one.shared) for one in claims)


def is_open(claims, asker):
    last = claims[-1]
    twins = [one for one in claims if (one.namespace, one.name) == (last.namespace, last.name)]
    return last.name != asker.name and any(asker.namespace in one.opened for one in twins)


def model_admits(things, new):
    me, name = new.namespace, new.name
    routes, claims = [one for one in things if not one.is_claim], chain(things, name)
    others = [one for one in things if one.namespace != me]
    if new.is_claim and any(one.is_claim and one.namespace and one.name == name for one in others):
        return False
    if not new.is_claim and any((one.namespace, one.name) == (me, name) for one in routes):
        return True
    if is_member(claims, me):
        return True
    if claims and not is_open(claims, new):
        return False
    for one in others:
        if reaches(name, one.name) and (not one.is_claim or one in chain(things, one.name)):
            return False
    floor = depth(claims[-1].name) if claims else (-1, False)
    over = [r for r in routes if r.name != name and reaches(r.name, name) and depth(r.name) > floor]
    nearest = max((depth(one.name) for one in over), default=None)
    return not over or me in {one.namespace for one in over if depth(one.name) == nearest}
