"""The names that an object asks of external-dns. A record sends a name's requests anywhere."""

import re

from claimkeeper.rules.routes.kinds.reading import FoundNames, Use, mapping

# Release 0.22 reads the second by default, and earlier ones the first.
_PREFIXES = ("external-dns.alpha.kubernetes.io", "external-dns.kubernetes.io")
HOSTNAMES = tuple(f"{at}/{key}" for at in _PREFIXES for key in ("hostname", "internal-hostname"))
# With one of these, a host in the spec gets a record even if no controller serves it.
TARGETS = tuple(f"{at}/target" for at in _PREFIXES)

# Whoever sets this record can get a certificate for the name beneath it.
_CHALLENGE = "_acme-challenge."
# external-dns searches a match's text, and so finds a host even inside another matcher's argument.
_HOST_CALL = re.compile(r"Host(?:SNI|Header)?\s*+\(\s*+(`.*?`\s*+\)|`.*)")
_QUOTED = re.compile(r"`([^`,]++)`")


def read_annotations(found: FoundNames) -> None:
    found.add_annotated(*HOSTNAMES, use=Use.RECORD)


def has_target(found: FoundNames) -> bool:
    return any(found.annotations.get(key) for key in TARGETS)


def read_endpoint(found: FoundNames) -> None:
    """A record of any type counts, since one of another type can keep the holder's out."""
    for endpoint, field in found.values_at("spec.endpoints[]"):
        name, kind = (mapping(endpoint).get(key) for key in ("dnsName", "recordType"))
        if isinstance(name, str) and name.lower().startswith(_CHALLENGE):
            name = name[len(_CHALLENGE) :]
        elif isinstance(name, str) and str(kind).upper() in ("NS", "DNAME"):
            # These hand over every name beneath.
            found.add(f"*.{name}", (*field, "dnsName"), Use.RECORD)
        found.add(name, (*field, "dnsName"), Use.RECORD)


def read_traefik_matches(found: FoundNames) -> None:
    if not has_target(found):
        return
    for match, field in found.values_at("spec.routes[].match"):
        calls = _HOST_CALL.findall(match) if isinstance(match, str) else ()
        for host in found.entries(_QUOTED.findall(",".join(calls)), field):
            if host != "*":
                found.add(host, field, Use.RECORD)
