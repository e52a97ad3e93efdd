"""How many routes a check judged, how many it did not, and why."""

from collections.abc import Iterator

from claimkeeper.manifests.findings import Rule, Severity, some_of
from claimkeeper.manifests.inventory import Inventory
from claimkeeper.manifests.repository.unjudged import Unjudged, Why

_WORDS = {
    Why.RULE_OFF: ("without --routes", "add that flag to judge them"),
    Why.OTHER_KIND: (
        "of a kind that these settings do not read ({kinds})",
        "--strict-routes reads more kinds, and --route-extra-kind adds one",
    ),
    Why.HELM_VALUES: (
        "in a chart's values",
        "pipe `helm template` to this command with the path `-` added",
    ),
    Why.NOT_RENDERED: ("in a kustomization that cannot be rendered", "its finding says why"),
    Why.UNREADABLE: ("that cannot be read, or not in full", "render or correct each file"),
    Why.REPLACED: ("with the namespace and name of a later one", "rename or remove one"),
}


class RouteCount:
    """An object that several environments have counts once."""

    def __init__(self, inventory: Inventory) -> None:
        routes = {
            identity: entry
            for environment in inventory.each_environment()
            for identity, entry in environment.entries.items()
            if entry.is_route and inventory.covers(identity)
        }
        self.unjudged = list(inventory.unjudged)
        replaced = (
            Unjudged(Why.REPLACED, one.related[0].about.kind, one.related[0].place)
            for one in inventory.findings
            if one.rule is Rule.REPEATED_OBJECT and one.about in routes
            if one.related[0].place != one.place
        )
        self.unjudged += dict.fromkeys(replaced)
        for finding in inventory.findings:
            about = finding.about if finding.severity is Severity.UNCHECKED else None
            if about and routes.pop(about, None):
                self.unjudged.append(Unjudged(Why.UNREADABLE, about.kind, finding.place))
        self.judged = len(routes)
        self.with_variables = sum(
            any("${" in hostname for hostname in entry.hostnames) for entry in routes.values()
        )

    def lines(self) -> Iterator[str]:
        for why, (cause, remedy) in _WORDS.items():
            if own := [one for one in self.unjudged if one.why is why]:
                said = cause.format(kinds=some_of(one.kind for one in own))
                places = some_of(str(one.place) for one in own)
                yield f"not judged: {_routes(len(own))} {said}: {places}; {remedy}"
        if self.with_variables:
            yield (
                f"judged as written: {_routes(self.with_variables)} with a variable in a hostname, "
                "which equals only the same text"
            )


def _routes(count: int) -> str:
    return f"{count:,} route{'s' * (count != 1)}"
