"""Tells from text alone whether it can concern claimkeeper, before or instead of parsing it."""

import re
from dataclasses import dataclass
from functools import cached_property

from claimkeeper.manifests.read.records import NAMESPACE
from claimkeeper.manifests.read.spelling import nearest_kind, nearest_route
from claimkeeper.manifests.text.documents import unquoted
from claimkeeper.rules.routes.kinds.catalogue import SERVICES
from claimkeeper.rules.routes.rule import RouteRule
from claimkeeper.rules.takoform.kinds import GROUP
from claimkeeper.rules.takoform.tenancy import Tenancy

# Kinds that send a hostname's requests somewhere and are not read, with their groups.
OTHER_KINDS = {"Mapping": "getambassador.io", "ApisixRoute": "apisix.apache.org"}
# Kinds that may bring a chart, and the kind of what stands in for a chart that is remote.
DEPLOYERS = {"HelmRelease", "HelmChart", "Application", "ApplicationSet"}
STAND_IN_KIND = "ChartValues"

# At any depth, in YAML or JSON, and as a template's placeholder too.
_KIND = re.compile(r"""kind["']?\s*:\s*["']?(\w{1,100}|\$?\{)""")
_OUR_VERSION = re.compile(rf"""apiVersion["']?\s*:\s*["']?{re.escape(GROUP)}/""")
_TEMPLATED_VERSION = re.compile(r"""apiVersion["']?\s*:\s*["']?\$?\{""")
_TOP_KIND = re.compile(r"""\n["']?kind\b([^\n]*)""")
_PLAIN_NAME = re.compile(r"""["']?: +["']?([A-Za-z0-9]{1,100})["']?\s*(?: #.*)?""")
_TEMPLATED_LABELS = re.compile(r"labels:(?:[^{]{0,2000}?\n)? *\{\{(?!-? *(?:if|else|end)\b)")
# A smaller document is parsed unless its kind is plain to see, so that a slip in it is found.
_LARGE = 2**20


@dataclass(frozen=True)
class Relevance:
    tenancy: Tenancy
    # None leaves routes out.
    rule: RouteRule | None

    def may_be_judged(self, text: str) -> bool:
        """Whether it may hold an object that is judged, or a Namespace that names a tenant."""
        kinds = self._kinds(text)
        service = self.rule and self.rule.sources.get(SERVICES.key)
        if not service or not any(key in text for key in service.annotations):
            kinds.discard(SERVICES.kind)
        if kinds - {NAMESPACE, *DEPLOYERS} or _OUR_VERSION.search(text):
            return True
        if NAMESPACE not in kinds or self.tenancy.single:
            return False
        # A template may fill in all of the labels.
        return self.tenancy.label in text or bool(_TEMPLATED_LABELS.search(text))

    def may_matter(self, text: str) -> bool:
        """Also true of any Namespace, since one without a tenant cannot hold a hostname."""
        return bool(self._kinds(text) or _OUR_VERSION.search(text))

    def is_foreign(self, document: str) -> bool:
        """Whether it is certainly of another kind, so that it need not be parsed."""
        written = _TOP_KIND.findall("\n" + document)
        if len(written) == 1 and (plain := _PLAIN_NAME.fullmatch(written[0])):
            kind = plain[1]
            if self._known(kind) or not isinstance(unquoted(kind), str):
                return False
            if not kind.endswith("List") and "\n---" not in document:
                return True
        return len(document) > _LARGE and not self.may_matter(document)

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
        kinds = (*read, *OTHER_KINDS, *DEPLOYERS, STAND_IN_KIND)
        return frozenset(kind.lower() for kind in kinds)

    def _known(self, kind: str) -> str | None:
        if kind.lower() in self._route_kinds:
            return kind
        if nearest_route(kind):
            return kind if self.rule else None
        return nearest_kind(kind.lower())
