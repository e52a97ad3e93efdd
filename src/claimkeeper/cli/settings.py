"""The settings of one run: each from a flag, else from the cluster, else the default."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from claimkeeper.manifests.judge.inventory import Inventory
from claimkeeper.manifests.text.findings import some_of
from claimkeeper.rules.routes.kinds.extra import ExtraKind
from claimkeeper.rules.routes.rule import DEFAULT_EXEMPT, RouteRule
from claimkeeper.rules.takoform.tenancy import Tenancy

_FLAG, _INSTALLED, _DEFAULT = "from a flag", "as installed", "by default"

if TYPE_CHECKING:  # Checking files loads no client.
    from claimkeeper.cluster.settings import Installed


@dataclass(frozen=True)
class Flags:
    """None where no flag is given."""

    tenancy: Tenancy | None = None
    strict_references: bool | None = None
    routes: bool = False
    exempt: frozenset[str] | None = None
    reserved: RouteRule | None = None
    strict_routes: bool | None = None
    allow_catch_all: bool | None = None
    extra_kinds: tuple[ExtraKind, ...] | None = None


def configured(
    flags: Flags,
    install: "Installed | None" = None,
    evident: Tenancy | None = None,
    *,
    evidently_strict: bool = False,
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
    if rule:
        rule = _strictness(rule, flags, evidently_strict, said)
    if install and not flags.routes and install.routes_mode != "disabled":
        said.append("the route rule is installed, and --routes would check it")
    inventory = Inventory(tenancy, strict_references=strict, route_rule=rule)
    return inventory, "settings: " + "; ".join(said)


def _strictness(rule: RouteRule, flags: Flags, is_evident: bool, said: list[str]) -> RouteRule:
    """`rule` is the installed one, or the default."""
    strict, source = flags.strict_routes, _FLAG
    if strict is None:
        strict = rule.strict or is_evident
        source = _INSTALLED if rule.strict else "since the cluster serves HostnameClaims"
    if not strict:
        if rule.strict or flags.allow_catch_all or flags.extra_kinds:
            said.append("routes are not judged strictly, and --strict-routes would do that")
        return replace(rule, strict=False)
    said.append(f"strict routes {source}")
    allowed = rule.allow_catch_all if flags.allow_catch_all is None else flags.allow_catch_all
    if allowed:
        said.append(f"catch-alls allowed {_FLAG if flags.allow_catch_all else _INSTALLED}")
    if extra := flags.extra_kinds or rule.extra_kinds:
        kinds = some_of(one.kind for one in extra)
        said.append(f"extra kinds {kinds} {_FLAG if flags.extra_kinds else _INSTALLED}")
    return replace(rule, strict=True, allow_catch_all=allowed, extra_kinds=extra)


def _route_rule(flags: Flags, install: "Installed | None", said: list[str]) -> RouteRule:
    # An install whose route rule is off has no lists, and turning it on brings the defaults.
    is_on = install is not None and install.routes_mode != "disabled"
    rule = install.route_rule if install and is_on else RouteRule(frozenset(DEFAULT_EXEMPT))
    exempt = rule.exempt if flags.exempt is None else flags.exempt
    rule = replace(
        rule,
        exempt=exempt | {install.namespace} if install else exempt,
        reserved=(flags.reserved or rule).reserved,
    )
    otherwise, reserved = _INSTALLED if is_on else _DEFAULT, len(rule.reserved)
    said += [
        f"exempt namespaces {some_of(rule.exempt)} {otherwise if flags.exempt is None else _FLAG}",
        f"{reserved:,} reserved hostname{'s' * (reserved != 1)} "
        + (_FLAG if flags.reserved else otherwise),
    ]
    return rule
