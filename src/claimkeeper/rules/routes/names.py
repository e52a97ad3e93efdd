"""Which names a wildcard covers. Every name here is in lower case and has no root dot."""

from collections.abc import Iterator, Sequence

# What a route asks for if it can match any host. It covers every name.
CATCH_ALL = "*"


def is_wildcard(name: str) -> bool:
    return name.startswith("*")


def parent(name: str) -> str | None:
    """The most specific wildcard above the name: `*.a.com` for `x.a.com` and for `*.x.a.com`."""
    if name == CATCH_ALL:
        return None
    _, dot, rest = name.removeprefix("*.").partition(".")
    return f"*.{rest}" if dot else CATCH_ALL


def above(name: str) -> Iterator[str]:
    """Each wildcard that covers the name, from the nearest to `*`."""
    wildcard = parent(name)
    while wildcard:
        yield wildcard
        wildcard = parent(wildcard)


def within(name: str, other: str) -> bool:
    """Whether the name is the other, or lies beneath it."""
    return name == other or (is_wildcard(other) and name.endswith(other[1:]))


def parents_of(hostnames: Sequence[str], limit: int) -> list[str]:
    """The wildcards above any of the names. It stops soon after there are more than `limit`."""
    found: dict[str, None] = {}
    for hostname in hostnames:
        for wildcard in above(hostname):
            if wildcard in found:
                break
            found[wildcard] = None
        if len(found) > limit:
            break
    return list(found)
