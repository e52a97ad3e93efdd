"""How one replica is configured. `claimkeeper serve --help` describes each setting.

The settings of the claimkeeper that a cluster runs, read from its Deployment's arguments.
"""

from argparse import ArgumentError, ArgumentParser
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Literal

from claimkeeper.kube.client import Client, Json
from claimkeeper.kube.connection import ClusterError
from claimkeeper.rules.routes.rule import DEFAULT_MAX_HOSTNAMES, RouteRule
from claimkeeper.rules.takoform.tenancy import DEFAULT_TENANT_LABEL, Tenancy

_SELECTOR = "app.kubernetes.io/name=claimkeeper"


class Mode(StrEnum):
    """A review is answered in the mode of its path. This one governs the background work."""

    ENFORCE = "enforce"
    WARN = "warn"


@dataclass(frozen=True)
class Settings:
    namespace: str
    # Of the Service and both webhook configurations, and with "-ca" of the CA Secret.
    name: str
    tenancy: Tenancy
    bind_address: str | None
    port: int
    metrics_port: int
    tls_dir: Path | None
    client_ca_file: Path | None
    client_names: tuple[str, ...]
    ca_lifetime: float
    leaf_lifetime: float
    shutdown_delay: float
    mode: Mode = Mode.ENFORCE
    strict_references: bool = False
    # Whether the rules on claimkeeper's own four kinds are on.
    takoform: bool = True
    # None while the route rule is off.
    routes: Mode | None = None
    route_rule: RouteRule = field(default_factory=RouteRule)

    @property
    def warns(self) -> bool:
        return self.mode is Mode.WARN


@dataclass(frozen=True)
class Installed:
    namespace: str
    name: str
    tenancy: Tenancy
    mode: Literal["enforce", "warn"]
    strict_references: bool
    takoform: bool
    routes_mode: Literal["disabled", "warn", "enforce"]
    route_rule: RouteRule


async def installed(client: Client) -> Installed | None:
    """None if there is no install. Of several, the oldest.

    Raises ApiError 403 for a user who may not list Deployments in all namespaces.
    """
    deployments = await client.items("/apis/apps/v1/deployments", _SELECTOR)
    deployments.sort(key=lambda one: one["metadata"]["creationTimestamp"])
    return next(filter(None, map(to_installed, deployments)), None)


def to_installed(deployment: Json) -> Installed | None:
    """None unless one of the Deployment's containers runs `claimkeeper serve`."""
    meta = deployment["metadata"]
    containers = deployment["spec"]["template"]["spec"]["containers"]
    arguments = next((c["args"] for c in containers if c.get("args", [])[:1] == ["serve"]), None)
    if arguments is None:
        return None
    try:
        flags, _others = _parser().parse_known_args(arguments[1:])
        exempt = [*flags.route_exempt_namespace, flags.namespace]
        return Installed(
            namespace=flags.namespace,
            name=flags.name,
            tenancy=Tenancy(flags.tenant_label, flags.single_tenant),
            mode=flags.mode,
            strict_references=flags.strict_references,
            takoform=not flags.no_takoform,
            routes_mode=flags.routes,
            route_rule=RouteRule.parse(
                exempt,
                flags.route_reserved,
                strict=flags.route_strict,
                allow_catch_all=flags.route_allow_catch_all,
                extra_kinds=flags.route_extra_kind,
                max_hostnames=flags.route_max_hostnames,
            ),
        )
    except (ArgumentError, ValueError) as error:
        raise ClusterError(
            f"cannot read the settings of the Deployment {meta['namespace']}/{meta['name']}: "
            f"{error}; use the same release of claimkeeper as the cluster"
        ) from error


def _parser() -> ArgumentParser:
    parser = ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    parser.add_argument("--namespace", default="claimkeeper")
    parser.add_argument("--name", default="claimkeeper")
    parser.add_argument("--tenant-label", default=DEFAULT_TENANT_LABEL)
    parser.add_argument("--mode", choices=("enforce", "warn"), default="enforce")
    parser.add_argument("--routes", choices=("disabled", "warn", "enforce"), default="disabled")
    for switch in ("--single-tenant", "--strict-references", "--no-takoform"):
        parser.add_argument(switch, action="store_true")
    for switch in ("--route-strict", "--route-allow-catch-all"):
        parser.add_argument(switch, action="store_true")
    parser.add_argument("--route-max-hostnames", type=int, default=DEFAULT_MAX_HOSTNAMES)
    for repeatable in ("--route-exempt-namespace", "--route-reserved", "--route-extra-kind"):
        parser.add_argument(repeatable, action="append", default=[])
    return parser
