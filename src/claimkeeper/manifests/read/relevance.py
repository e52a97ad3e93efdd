"""Tells from a kind's spelling, or from text alone, whether it can concern claimkeeper."""

import re
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import cached_property, lru_cache
from typing import Any

from claimkeeper.manifests.read.records import NAMESPACE
from claimkeeper.manifests.text.documents import unquoted
from claimkeeper.rules.routes.claims import CLAIM_SOURCES
from claimkeeper.rules.routes.kinds.catalogue import SERVICES, STANDARD_KINDS, catalogue
from claimkeeper.rules.routes.kinds.reading import RouteSource
from claimkeeper.rules.routes.rule import RouteRule
from claimkeeper.rules.takoform.kinds import GROUP, Kind
from claimkeeper.rules.takoform.tenancy import Tenancy

KIND_NAMES = {kind.lower(): kind for kind in (*Kind, NAMESPACE)}
# Kinds that send a hostname's requests somewhere and are not read, with their groups.
OTHER_KINDS = {"Mapping": "getambassador.io", "ApisixRoute": "apisix.apache.org"}
# Few Services are routes, and their kind does not show which.
ROUTE_KINDS = {*(one.kind for one in catalogue() if one is not SERVICES), *OTHER_KINDS}
# An object that only carries the values of a chart that is remote, to be searched for routes.
STAND_IN = {"apiVersion": "claimkeeper.invalid/v1", "kind": "ChartValues"}

_ROUTE_GROUPS = {*(one.group for one in catalogue() if one.group), *OTHER_KINDS.values()}
_BRING_CHARTS = {"HelmRelease", "HelmChart", "Application", "ApplicationSet"}
_BRING_FOLDERS = {"Kustomization", "Application", "ApplicationSet"}
_CLAIMS = {source.kind.lower(): source for source in CLAIM_SOURCES}
_STANDARD = {source.kind.lower(): source for source in STANDARD_KINDS}
# Real kinds that are as close to a route's as a slip of the finger is.
_NO_SLIPS = ("tcproute", "udproute", "httproutefilter", "httproutegroup", "egress", "kingress")

# At any depth, in YAML or JSON, and as a template's placeholder too.
_KIND = re.compile(r"""kind["']?\s*:\s*["']?(\w{1,100}|\$?\{)""")
_OUR_VERSION = re.compile(rf"""apiVersion["']?\s*:\s*["']?{re.escape(GROUP)}/""")
_TEMPLATED_VERSION = re.compile(r"""apiVersion["']?\s*:\s*["']?\$?\{""")
_TOP_KIND = re.compile(r"""\n["']?kind\b([^\n]*)""")
_MAKE_ROUTES = {*ROUTE_KINDS, *_BRING_CHARTS}
_INNER_KIND = re.compile(rf"""[ {{]kind: *["']?({"|".join(sorted(_MAKE_ROUTES))})\b""")
_TOP_VERSION = re.compile(r"""(?m)^["']?apiVersion\b.*""")
_PLAIN_NAME = re.compile(r"""["']?: +["']?([A-Za-z0-9]{1,100})["']?\s*(?: #.*)?""")
_TEMPLATED_LABELS = re.compile(r"labels:(?:[^{]{0,2000}?\n)? *\{\{(?!-? *(?:if|else|end)\b)")
# A smaller document is parsed unless its kind is plain to see, so that a slip in it is found.
_LARGE = 2**20


@dataclass(frozen=True)
class Relevance:
    tenancy: Tenancy
    # None leaves routes out.
    rule: RouteRule | None
    # Whether the input mentions Takoform, without whose kinds no tenant matters.
    has_takoform: bool = True

    def may_be_judged(self, text: str) -> bool:
        """Whether it may hold an object that is judged, or a Namespace that names a tenant."""
        kinds = self._kinds(text)
        service = self.rule and self.rule.sources.get(SERVICES.key)
        if not service or not any(key in text for key in service.annotations):
            kinds.discard(SERVICES.kind)
        if kinds - {NAMESPACE, *_BRING_CHARTS} or _OUR_VERSION.search(text):
            return True
        if NAMESPACE not in kinds or self.tenancy.single:
            return False
        # A template may fill in all of the labels.
        may_get_label = self.has_takoform and _TEMPLATED_LABELS.search(text)
        return self.tenancy.label in text or bool(may_get_label)

    def is_at_stake(self, text: str) -> bool:
        """The same, or that it may bring a chart with routes."""
        has_chart = "helmCharts" in text or self._kinds(text) & _BRING_CHARTS
        return bool(self.rule and has_chart) or self.may_be_judged(text)

    def has_only_routes(self, text: str) -> bool:
        return not replace(self, rule=None).may_be_judged(text)

    def route_in(self, document: str) -> str | None:
        """Its kind, if a document that cannot be read is a route or may bring one."""
        kind = next(iter(re.findall(rf"(?m)^\W?{_KIND.pattern}", document)), "")
        version = next(iter(_TOP_VERSION.findall(document)), "")
        is_route = kind in ROUTE_KINDS and any(one in version for one in ("{{", *_ROUTE_GROUPS))
        has_values = kind in _BRING_CHARTS and re.search(r"(?i)ingress|route|host", document)
        has_folder = kind in _BRING_FOLDERS and re.search(r"fluxcd|argoproj", version)
        return kind if self.rule and (is_route or has_values or has_folder) else None

    def embeds_route(self, body: dict[str, Any]) -> bool:
        """Whether an object that is not followed has a whole route or release within it."""
        is_followed = str(body.get("kind")) in (*_BRING_CHARTS, *_BRING_FOLDERS, STAND_IN["kind"])
        values = [] if is_followed or not self.rule else list(body.values())
        for value in values:
            if isinstance(value, dict):
                if (
                    str(value.get("kind")) in _MAKE_ROUTES
                    and {"apiVersion", "spec"} <= value.keys()
                ):
                    return True
                values += value.values()
            elif isinstance(value, list):
                values += value
        return False

    def is_foreign(self, document: str) -> bool:
        """Whether it is certainly of another kind, so that it need not be parsed."""
        written = _TOP_KIND.findall("\n" + document)
        if len(written) == 1 and (plain := _PLAIN_NAME.fullmatch(written[0])):
            kind = plain[1]
            if self._known(kind) or kind in _BRING_FOLDERS or not isinstance(unquoted(kind), str):
                return False
            if not kind.endswith("List") and "\n---" not in document:
                return not (self.rule and _INNER_KIND.search(document))
        return len(document) > _LARGE and not (
            self._kinds(document) or _OUR_VERSION.search(document)
        )

    def _kinds(self, text: str) -> set[str]:
        found = set()
        for written in {match[1] for match in _KIND.finditer(text)}:
            if known := self._known(written.removesuffix("List")):
                found.add(known)
            elif written.endswith("{") and GROUP in text and _TEMPLATED_VERSION.search(text):
                found.add(written)
        return found

    @cached_property
    def _route_kinds(self) -> frozenset[str]:
        if self.rule is None:
            return frozenset()
        read = (source.kind for source in self.rule.sources.values())
        kinds = (*read, *OTHER_KINDS, *_BRING_CHARTS, STAND_IN["kind"])
        return frozenset(kind.lower() for kind in kinds)

    def _known(self, kind: str) -> str | None:
        if kind.lower() in self._route_kinds:
            return kind
        if _nearest_route(kind):
            return kind if self.rule else None
        return nearest_kind(kind.lower())


@lru_cache(maxsize=1024)
def nearest_kind(spelled: str) -> str | None:
    """Takoform's kind, or Namespace, that a lower-case name is or nearly is."""
    near = get_close_matches(spelled, KIND_NAMES, 1, 0.85)
    return KIND_NAMES[near[0]] if near else None


@lru_cache(maxsize=1024)
def _nearest_route(kind: str) -> RouteSource | None:
    near = get_close_matches(kind[:100].strip(" .").lower(), [*_STANDARD, *_NO_SLIPS], 1, 0.85)
    return _STANDARD.get(near[0]) if near else None


def route_meant(api_version: str, kind: str) -> RouteSource | None:
    """For an object that is no route. Other projects have an Ingress or HTTPRoute of their own."""
    if not api_version or not (source := _nearest_route(kind)):
        return None
    group, groups = api_version.rpartition("/")[0], [one.group for one in STANDARD_KINDS]
    # Every group with no dot, such as `extensions`, is Kubernetes' own.
    return source if "." not in group or get_close_matches(group.lower(), groups, 1, 0.9) else None


def claim_meant(api_version: str, kind: str) -> RouteSource | None:
    """A slip in the spelling must not make a claim pass as a foreign object."""
    group = api_version.rpartition("/")[0].lower()
    is_ours = not group or "claimkeeper" in group or "takoform" in group
    return _CLAIMS.get(kind.strip(" .").lower()) if is_ours else None
