"""Finds the routes in a text that the rules may not read, so that a report can own up to them."""

import re
from collections.abc import Callable, Iterator
from pathlib import PurePath
from typing import Any

from claimkeeper.manifests.documents import Document, Map, parse
from claimkeeper.manifests.fields import dig, line_of, objects_in
from claimkeeper.manifests.findings import Place
from claimkeeper.manifests.repository.chart_values import RELEASE, routes_in
from claimkeeper.manifests.repository.deployers import sources_of
from claimkeeper.manifests.repository.unjudged import Unjudged, Why
from claimkeeper.rules.routes.kinds.catalogue import STANDARD_KINDS

_READ_KINDS = {source.kind: source.group for source in STANDARD_KINDS}
# Other kinds that send a hostname's requests somewhere, each with the start of its group.
_OTHER_KINDS = {
    "IngressRoute": "traefik.",
    "IngressRouteTCP": "traefik.",
    "HTTPProxy": "projectcontour.io",
    "VirtualService": "networking.istio.io",
    "ListenerSet": "gateway.networking.",
    "XListenerSet": "gateway.networking.",
    "Route": "route.openshift.io",
    "VirtualServer": "k8s.nginx.org",
    "Mapping": "getambassador.io",
    "ApisixRoute": "apisix.apache.org",
}
_GROUPS = _READ_KINDS | _OTHER_KINDS
_INSTALLERS = (RELEASE, "HelmChart", "Application", "ApplicationSet")
_TOP_VERSION = re.compile(r"""^["']?apiVersion\b""", re.MULTILINE)
_OPEN_VERSION = re.compile(r"""apiVersion: +["']?\{\{""")
_TOP_KIND = re.compile(r"""^["']?kind["']?: +["']?(\w+)""", re.MULTILINE)


def _mentioning(*kinds: str) -> re.Pattern[str]:
    return re.compile(rf"""kind["']?\s*:\s*["']?(?:{"|".join(kinds)})(?:List)?\b""")


_UNREAD = _mentioning(*_OTHER_KINDS, *_INSTALLERS)
_ANY = _mentioning(*_GROUPS, *_INSTALLERS)


def survey(text: str, file: str, *, with_read_kinds: bool) -> Iterator[Unjudged]:
    """Every route of another kind or in a chart's values, and if asked, every other route too."""
    yield from _in_values_file(text, file)
    wanted = _ANY if with_read_kinds else _UNREAD
    if not wanted.search(text):
        return
    plain: list[Unjudged] = []
    line, counted = 1, 0

    def skip(document: str) -> bool:
        """Routes can be very many, or templates, so they are counted unparsed."""
        nonlocal line, counted
        if not wanted.search(document):
            return True
        if (kind := route_kind(document)) is None:
            return False
        at = max(text.find(document, counted), counted)
        line += text.count("\n", counted, at)
        if kind in _OTHER_KINDS or with_read_kinds:
            plain.append(Unjudged(_why(kind), kind, Place(file, line)))
        line, counted = line + document.count("\n"), at + len(document)
        return True

    for document in parse(text, skip):
        for body, version, kind in objects_in(document.value) if type(document) is Document else ():
            if isinstance(kind, str):
                yield from _in_object(body, str(version), kind, file, with_read_kinds)
    yield from plain


def in_remote_bases(text: str, file: str, is_remote: Callable[[Map], bool]) -> Iterator[Unjudged]:
    """The same of a kustomization's output, for the objects that no local file has."""
    for document in parse(text, lambda part: not _UNREAD.search(part)):
        for body, version, kind in objects_in(document.value) if type(document) is Document else ():
            if isinstance(kind, str) and is_remote(body):
                for one in _in_object(body, str(version), kind, file, False):
                    yield one._replace(place=Place(file))


def route_kind(document: str) -> str | None:
    """Of a document that may not be parsable. A template may choose its `apiVersion`."""
    kind = found[1] if (found := _TOP_KIND.search(document)) else ""
    is_route = kind in _GROUPS and (_GROUPS[kind] in document or _OPEN_VERSION.search(document))
    return kind if is_route else None


def _in_values_file(text: str, file: str) -> Iterator[Unjudged]:
    """Such a file has no kind, so only its own name or its folder's tells what it is."""
    if "values" in "/".join(PurePath(file).parts[-2:]).lower() and not _TOP_VERSION.search(text):
        yield from in_values(text, "Chart", file)


def in_values(values: Any, kind: str, file: str, line: int | None = None) -> Iterator[Unjudged]:
    if isinstance(values, str):
        first = next(parse(values), None)
        values = first.value if isinstance(first, Document) else None
    for path, _ in routes_in(values):
        yield Unjudged(Why.HELM_VALUES, kind, Place(file, line or line_of(values, path)))


def _in_object(
    body: Map, version: str, kind: str, file: str, with_read_kinds: bool
) -> Iterator[Unjudged]:
    groups = _GROUPS if with_read_kinds else _OTHER_KINDS
    if kind in groups and version.startswith(groups[kind]):
        yield Unjudged(_why(kind), kind, Place(file, body.line))
    for values in _values_of(body.get("spec"), kind):
        yield from in_values(values, kind, file, body.line if isinstance(values, str) else None)


def _values_of(spec: Any, kind: str) -> list[Any]:
    if kind in (RELEASE, "HelmChart"):
        return [dig(spec, "values" if kind == RELEASE else "valuesContent")]
    if kind == "ApplicationSet":
        return _values_of(dig(spec, "template", "spec"), "Application")
    if kind != "Application":
        return []
    charts = (dig(source, "helm") for source in sources_of(spec))
    return [dig(one, "valuesObject") or dig(one, "values") for one in charts]


def _why(kind: str) -> Why:
    return Why.OTHER_KIND if kind in _OTHER_KINDS else Why.RULE_OFF
