"""The settings of `check` or `list`: each from a flag, else from the cluster, else the default."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from claimkeeper.cluster.settings import Settings
from claimkeeper.manifests.judge.inventory import Inventory
from claimkeeper.manifests.text.findings import several, some_of
from claimkeeper.rules.routes.rule import RouteRule
from claimkeeper.rules.takoform.tenancy import Tenancy

if TYPE_CHECKING:
    from claimkeeper.manifests.live.cluster import LiveCluster

_FLAG, _INSTALLED, _DEFAULT = "from a flag", "as installed", "by default"


class Flags(NamedTuple):
    """None, or an empty list of `route_lists`, where no flag is given."""

    tenancy: Tenancy | None
    strict_references: bool | None
    routes: bool
    # The exempt namespaces and Ingress classes, the reservations and the extra kinds.
    route_lists: RouteRule
    allow_catch_all: bool | None


def gather(
    flags: Flags,
    live: "LiveCluster | None",
    paths: Sequence[str],
    namespace: str | None,
    exclude: Sequence[str],
    *,
    fix: bool = False,
    fetch: bool = False,
) -> tuple[Inventory, str]:
    """The files, for the cluster's objects to be laid under, and a sentence on the settings."""
    home = namespace
    if live:
        live.read_settings(home := namespace or live.namespace)
    inventory, used = configured(flags, *((live.install, live.evident) if live else (None, None)))
    inventory.read(paths, home, exclude, fix=fix, fetch=fetch)
    inventory.only = None if paths else namespace
    return inventory, used


def configured(
    flags: Flags, install: Settings | None, evident: Tenancy | None
) -> tuple[Inventory, str]:
    """An empty inventory, and a sentence on its settings. `evident` is what status shows."""
    if flags.tenancy:
        tenancy, source = flags.tenancy, _FLAG
    elif install:
        tenancy, source = install.tenancy, _INSTALLED
    else:
        tenancy, source = evident or Tenancy(), "as status shows" if evident else _DEFAULT
    said = [f"{'a single tenant' if tenancy.single else f'tenant label {tenancy.label}'} {source}"]

    strict, source = flags.strict_references, _FLAG
    if strict is None:
        strict, source = bool(install and install.strict_references), _INSTALLED
    if strict or source == _FLAG:
        said.append(f"{'strict' if strict else 'lenient'} references {source}")

    rule = _route_rule(flags, install, said) if flags.routes else None
    if install and install.routes and not flags.routes:
        said.append("the route rule is installed, and --no-routes leaves it unchecked")
    inventory = Inventory(tenancy, strict_references=strict, route_rule=rule)
    return inventory, "settings: " + "; ".join(said)


def _route_rule(flags: Flags, install: Settings | None, said: list[str]) -> RouteRule:
    # An install whose route rule is off has no lists, and turning it on brings the defaults.
    base, otherwise = RouteRule(), _DEFAULT
    if install and install.routes:
        base, otherwise = install.route_rule, _INSTALLED
    given, catch_all = flags.route_lists, flags.allow_catch_all
    exempt = given.exempt or base.exempt
    rule = replace(
        base,
        exempt=exempt | {install.namespace} if install else exempt,
        exempt_classes=given.exempt_classes or base.exempt_classes,
        reserved=given.reserved or base.reserved,
        extra_kinds=given.extra_kinds or base.extra_kinds,
        allow_catch_all=base.allow_catch_all if catch_all is None else catch_all,
    )

    def say(setting: str, flag: object) -> None:
        said.append(f"{setting} {_FLAG if flag else otherwise}")

    say(f"exempt namespaces {some_of(rule.exempt)}", given.exempt)
    say(several(len(rule.reserved), "reserved hostname"), given.reserved)
    if rule.exempt_classes:
        say(f"exempt Ingress classes {some_of(rule.exempt_classes)}", given.exempt_classes)
    if rule.allow_catch_all:
        say("catch-alls allowed", catch_all)
    if rule.extra_kinds:
        say(f"extra kinds {some_of(one.kind for one in rule.extra_kinds)}", given.extra_kinds)
    return rule
