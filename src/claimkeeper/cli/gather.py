"""Reads what `check`, `graph` and `list` work on: the files, the cluster, and the settings.

Each setting comes from a flag, else from the cluster, else it is the default.
"""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

from claimkeeper.cli.options import Inputs, Overrides
from claimkeeper.cluster.settings import Settings
from claimkeeper.manifests.judge.inventory import Inventory
from claimkeeper.manifests.read.records import NAMESPACE
from claimkeeper.manifests.text.findings import several, some_of
from claimkeeper.rules.routes.rule import RouteRule
from claimkeeper.rules.takoform.tenancy import Tenancy

if TYPE_CHECKING:
    from claimkeeper.manifests.live.cluster import LiveCluster

_FLAG, _INSTALLED, _DEFAULT = "from a flag", "as installed", "by default"


def for_judging(
    inputs: Inputs,
    namespace: str | None,
    flags: Overrides,
    kinds: Sequence[str],
    *,
    strict_references: bool | None = None,
    routes: bool = True,
    fix: bool = False,
    for_plan: bool = False,
    notes_settings: bool = True,
) -> Inventory:
    """`kinds` are those to list beside Namespaces, routes and claims."""
    with _connected(inputs, namespace) as live:
        if live:
            live.read_settings()
        install = live.access.settings if live and live.access else None
        said: list[str] = []
        inventory = Inventory(
            _tenancy(flags, install, live.evident if live else None, said),
            strict_references=_is_strict(strict_references, install, said),
            route_rule=_route_rule(flags, install, said) if routes else None,
            with_cluster=inputs.cluster,
            for_plan=for_plan,
            only=None if inputs.paths else namespace,
        )
        if install and install.routes and not routes:
            said.append("the route rule is installed, and --no-routes leaves it unchecked")
        home, exclude = live.home if live else namespace, inputs.exclude or ()
        inventory.read(inputs.paths or (), home, exclude, fix=fix, fetch=inputs.remote_bases)
        if live:
            if notes_settings and not live.failure:
                inventory.notes.append(f"settings: {'; '.join(said)}")
            live.lay_under(inventory, [NAMESPACE, *kinds])
    return inventory


def for_drawing(inputs: Inputs, namespace: str | None, kinds: Sequence[str]) -> Inventory:
    """No setting bears on a drawing."""
    inventory = Inventory(Tenancy())
    with _connected(inputs, namespace) as live:
        home = live.home if live else namespace or "default"
        inventory.read(inputs.paths or (), home, inputs.exclude or (), fetch=inputs.remote_bases)
        if live:
            only = {namespace, *inventory.namespaces()} if namespace else ()
            live.lay_under(inventory, kinds, only)
    return inventory


@contextmanager
def _connected(inputs: Inputs, namespace: str | None) -> Iterator["LiveCluster | None"]:
    inputs.validate()
    if not inputs.cluster:
        yield None
        return
    from claimkeeper.manifests.live.cluster import LiveCluster  # Files alone need no client.

    with closing(LiveCluster(inputs.context, inputs.kubeconfig, namespace)) as live:
        yield live


def _tenancy(
    flags: Overrides, install: Settings | None, evident: Tenancy | None, said: list[str]
) -> Tenancy:
    choices = {
        _FLAG: flags.tenancy(),
        _INSTALLED: install.tenancy if install else None,
        "as status shows": evident,
        _DEFAULT: Tenancy(),
    }
    source, first = next((source, one) for source, one in choices.items() if one)
    said.append(f"{'a single tenant' if first.single else f'tenant label {first.label}'} {source}")
    return first


def _is_strict(flag: bool | None, install: Settings | None, said: list[str]) -> bool:
    strict = bool(install and install.strict_references) if flag is None else flag
    if strict or flag is not None:
        source = _INSTALLED if flag is None else _FLAG
        said.append(f"{'strict' if strict else 'lenient'} references {source}")
    return strict


def _route_rule(flags: Overrides, install: Settings | None, said: list[str]) -> RouteRule:
    # An install whose route rule is off has no lists, and turning it on brings the defaults.
    base, otherwise = RouteRule(), _DEFAULT
    if install and install.routes:
        base, otherwise = install.route_rule, _INSTALLED
    given, catch_all = flags.route_rule(), flags.route_allow_catch_all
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
