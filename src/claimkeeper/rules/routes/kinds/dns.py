"""The names that an object asks of external-dns. A record sends a name's requests anywhere."""

import re
from typing import Any

from claimkeeper.rules.routes.kinds.fields import in_annotations, values_at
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

read_annotations = in_annotations(*HOSTNAMES, use=Use.RECORD)


def has_target(annotations: dict[str, Any]) -> bool:
    return any(annotations.get(key) for key in TARGETS)


def read_endpoint(found: FoundNames, spec: dict[str, Any], _: dict[str, Any]) -> None:
    """A record of any type counts, since one of another type can keep the holder's out."""
    for endpoint, field in values_at(found, spec, "spec.endpoints[]"):
        name, kind = (mapping(endpoint).get(key) for key in ("dnsName", "recordType"))
        if isinstance(name, str) and name.lower().startswith(_CHALLENGE):
            name = name[len(_CHALLENGE) :]
        elif isinstance(name, str) and str(kind).upper() in ("NS", "DNAME"):
            # These hand over every name beneath.
            found.add(f"*.{name}", (*field, "dnsName"), Use.RECORD)
        found.add(name, (*field, "dnsName"), Use.RECORD)


def read_traefik_matches(
    found: FoundNames, spec: dict[str, Any], annotations: dict[str, Any]
) -> None:
    if not has_target(annotations):
        return
    for match, field in values_at(found, spec, "spec.routes[].match"):
        calls = _HOST_CALL.findall(match) if isinstance(match, str) else ()
        for host in found.entries(_QUOTED.findall(",".join(calls)), field):
            if host != "*":
                found.add(host, field, Use.RECORD)
