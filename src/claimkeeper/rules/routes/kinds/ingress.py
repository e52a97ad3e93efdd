"""The names in an Ingress, and in the annotations with which its controllers add more."""

import json
from collections.abc import Collection
from typing import Any

from claimkeeper.rules.routes.kinds import dns, harmless
from claimkeeper.rules.routes.kinds.readers import KONG_ALIASES, keep, no_backtick_in_each
from claimkeeper.rules.routes.kinds.reading import FoundNames, Use, mapping
from claimkeeper.rules.sources import Field

_HAPROXY = tuple(
    f"{prefix}/{key}"
    for prefix in ("haproxy-ingress.github.io", "ingress.kubernetes.io")
    for key in ("server-alias", "redirect-from")
)
# Comma lists of names.
_ALIASES = (
    "nginx.ingress.kubernetes.io/server-alias",
    KONG_ALIASES,
    "appgw.ingress.kubernetes.io/hostname-extension",
    *_HAPROXY,
)
_PATTERNS = tuple(f"{key}-regex" for key in _HAPROXY)
_WWW_REDIRECT = "nginx.ingress.kubernetes.io/from-to-www-redirect"
# Traefik reads this key in any letter case, and pastes its value into the router's rule.
_PATH_MATCHER = "traefik.ingress.kubernetes.io/router.pathmatcher"
# A backend's name follows.
_ALB_CONDITIONS = "alb.ingress.kubernetes.io/conditions."
ANNOTATIONS = (*_ALIASES, *_PATTERNS, _WWW_REDIRECT, _PATH_MATCHER, _ALB_CONDITIONS)

# Many controllers go by the first before `spec.ingressClassName`, and Contour by the second.
CLASS_ANNOTATIONS = ("kubernetes.io/ingress.class", "projectcontour.io/ingress.class")

_PATH_MATCHERS = ("", "path", "pathprefix", "pathregexp")
# As Go reads a boolean, in lower case. Traefik takes `true` in any.
_TRUE = ("1", "t", "true")
_RULES = ("spec", "rules")


def read(found: FoundNames, exempt_classes: Collection[str] = ()) -> None:
    named, annotations = found.spec.get("ingressClassName"), found.annotations
    is_exempt = isinstance(named, str) and named in exempt_classes
    if is_exempt and all(annotations.get(key, named) == named for key in CLASS_ANNOTATIONS):
        if dns.has_target(found):
            found.add_at("spec.rules[].host", "spec.tls[].hosts[]", use=Use.RECORD)
        return
    rules = _read_rules(found, found.spec)
    if "tls" in found.spec:
        found.add_tls("spec.tls[].hosts[]")
    if annotations:
        found.add_annotated(*_ALIASES)
        _read_annotations(found, rules)
    found.solver = harmless.is_solver(found, harmless.ingress_solves)


def _read_rules(found: FoundNames, spec: dict[str, Any]) -> list[Any]:
    rules = found.entries(spec.get("rules"), _RULES)
    if not rules and spec.get("defaultBackend") is not None:
        found.catch_all(
            ("spec", "defaultBackend"),
            "with no rule receives requests for any host; add a rule with a host",
        )
    for position, rule in enumerate(map(mapping, rules)):
        if host := rule.get("host"):
            found.add(host, ("spec", "rules", position, "host"))
        else:
            found.catch_all((*_RULES, position), "has no host, so it matches any; give it one")
        if http := rule.get("http"):
            field = ("spec", "rules", position, "http", "paths")
            no_backtick_in_each(found, mapping(http).get("paths"), field, "path")
    if rules and not found.entries_left:
        unread = spec["rules"][len(rules) :]
        keep(found, [rule.get("host") for rule in unread if isinstance(rule, dict)], _RULES)
    return rules


def _read_annotations(found: FoundNames, rules: list[Any]) -> None:
    for key, value in found.annotations.items():
        field = ("metadata", "annotations", key)
        text = value if isinstance(value, str) else None
        if key == _WWW_REDIRECT and text and text.strip().lower() in _TRUE:
            _read_twins(found, rules, field)
        elif key in _PATTERNS and value:
            found.catch_all(field, "is a pattern, which may match any host; list the names")
        elif str(key).startswith(_ALB_CONDITIONS):
            _read_conditions(found, text or "", field)
        elif str(key).lower() == _PATH_MATCHER and str(value).lower() not in _PATH_MATCHERS:
            found.catch_all(
                field, "can add hosts to Traefik's rule; write Path, PathPrefix or PathRegexp"
            )


def _read_twins(found: FoundNames, rules: list[Any], field: Field) -> None:
    for rule in rules:
        host = mapping(rule).get("host")
        if host and isinstance(host, str) and not host.startswith("*"):
            found.add(host[4:] if host.startswith("www.") else f"www.{host}", field, Use.ALIAS)


def _read_conditions(found: FoundNames, text: str, field: Field) -> None:
    """The load balancer takes a host header's values beside the rule's host."""
    try:
        conditions = json.loads(text, object_pairs_hook=_as_go_reads)
    except (ValueError, RecursionError):
        conditions = None
    if not isinstance(conditions, list):
        found.catch_all(field, "cannot be read; write a JSON list, with no key twice in an object")
    for condition in map(mapping, found.entries(conditions, field)):
        hosts = mapping(condition.get("hostheaderconfig"))
        if not hosts and condition.get("field") != "host-header":
            continue
        if not isinstance(hosts.get("values"), list) or hosts.get("regexvalues"):
            found.catch_all(field, "may match any host; list the names in hostHeaderConfig.values")
        for host in found.entries(hosts.get("values"), field):
            found.add(host, field, Use.ALIAS)


def _as_go_reads(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Go takes a key in any letter case, and merges the values of one that is repeated."""
    folded = {key.casefold(): value for key, value in pairs}
    if len(folded) < len(pairs):
        raise ValueError("a key is repeated")
    return folded
