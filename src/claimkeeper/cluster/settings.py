"""The settings of an install: the arguments that the chart gives `claimkeeper serve`.

Each field of `Settings` is one flag. `serve` gets them from its command line, and `who` and `check`
from the Deployment, through `cluster.access`. Nothing but the arguments decides a setting: no
variable is read and no file is looked at, so an install reads the same on every machine.

`claimkeeper --help` loads this module, so it imports neither the client nor the server.
"""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar

import typer
from typer import Option

from claimkeeper.rules.routes.rule import DEFAULT_MAX_HOSTNAMES, RouteRule
from claimkeeper.rules.takoform.tenancy import DEFAULT_TENANT_LABEL, Tenancy

R = TypeVar("R")

_DAY = 86_400


class Mode(StrEnum):
    """A review is answered in the mode of its path. This one governs the background work."""

    ENFORCE = "enforce"
    WARN = "warn"


class LogLevel(StrEnum):
    DEBUG = "debug"
    INFO = "info"
    WARNING = "warning"
    ERROR = "error"


@dataclass(kw_only=True)
class Settings:
    """Raises ValueError for settings that cannot work."""

    namespace: Annotated[
        str, Option(help="claimkeeper's own namespace, for its ledgers and its CA Secret.")
    ] = "claimkeeper"
    name: Annotated[
        str, Option(help="The name of the Service and of both webhook configurations.")
    ] = "claimkeeper"

    no_takoform: Annotated[
        bool, Option("--no-takoform", help="Judge routes alone, not domains or queue consumers.")
    ] = False
    mode: Annotated[Mode, Option(help="Under warn, stored domains are not rewritten.")] = (
        Mode.ENFORCE
    )
    tenant_label: Annotated[
        str, Option(metavar="KEY", help="The Namespace label that names the tenant.")
    ] = DEFAULT_TENANT_LABEL
    single_tenant: Annotated[
        bool, Option("--single-tenant", help="Treat the whole cluster as one tenant.")
    ] = False
    strict_references: Annotated[
        bool, Option("--strict-references", help="Refuse a new reference that does not resolve.")
    ] = False

    routes: Annotated[Mode | None, Option(help="Turn on the route rule.")] = None
    route_exempt_namespace: Annotated[
        list[str] | None, Option(metavar="NAME", help="Never refuse this one's routes. Repeatable.")
    ] = None
    route_exempt_ingress_class: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Ignore the hosts of Ingresses of this class. Repeatable."),
    ] = None
    route_reserved: Annotated[
        list[str] | None,
        Option(metavar="HOST=NS,NS", help="Only these may use the hostname. Repeatable."),
    ] = None
    route_allow_catch_all: Annotated[
        bool, Option("--route-allow-catch-all", help="Admit routes that can match any host.")
    ] = False
    route_extra_kind: Annotated[
        list[str] | None, Option(metavar="JSON", help="One entry of routes.extraKinds. Repeatable.")
    ] = None
    route_max_hostnames: Annotated[
        int, Option(min=1, metavar="N", help="The most hostnames in one namespace.")
    ] = DEFAULT_MAX_HOSTNAMES

    bind_address: Annotated[str | None, Option(help="Listen here, not on all addresses.")] = None
    port: Annotated[int, Option(min=1, max=65535, help="HTTPS, for reviews.")] = 9443
    metrics_port: Annotated[
        int, Option(min=1, max=65535, help="HTTP, for /metrics, /readyz and /healthz.")
    ] = 8080
    # These two paths are the pod's, so `readable=False` keeps the parser from looking at them.
    tls_dir: Annotated[
        Path | None,
        Option(readable=False, help="Serve this folder's tls.crt and tls.key, not the CA's."),
    ] = None
    client_ca_file: Annotated[
        Path | None,
        Option(readable=False, help="Require a client certificate signed by one of these CAs."),
    ] = None
    client_name: Annotated[
        list[str] | None,
        Option(help="Require that certificate to have this common name. Repeatable."),
    ] = None
    trusted_caller_namespaces: Annotated[
        str, Option(metavar="NS,NS", help="Their Pods may post reviews, as may claimkeeper's own.")
    ] = "kube-system"
    ca_lifetime: Annotated[
        int, Option(min=30, metavar="SECONDS", help="The life of a built-in CA.")
    ] = 365 * _DAY
    leaf_lifetime: Annotated[
        int, Option(min=6, metavar="SECONDS", help="The life of a certificate it signs.")
    ] = 7 * _DAY
    shutdown_delay: Annotated[
        float, Option(min=0, metavar="SECONDS", help="How long to serve on after SIGTERM.")
    ] = 5
    log_level: Annotated[LogLevel, Option(help="Refusals are logged at info.")] = LogLevel.INFO

    # What the flags amount to, in the terms of `rules`.
    tenancy: Tenancy = field(init=False)
    route_rule: RouteRule = field(init=False)

    def __post_init__(self) -> None:
        if self.client_name and self.client_ca_file is None:
            raise ValueError("--client-name needs --client-ca-file")
        if self.leaf_lifetime > self.ca_lifetime:
            raise ValueError("--leaf-lifetime must not exceed --ca-lifetime")
        if self.routes is None:
            if self.no_takoform:
                raise ValueError("--no-takoform leaves no rule turned on; add --routes")
            if self.route_allow_catch_all:
                raise ValueError("--route-allow-catch-all needs --routes")
            if self.route_extra_kind:
                raise ValueError("--route-extra-kind needs --routes")
        self.tenancy = Tenancy(self.tenant_label, self.single_tenant)
        self.route_rule = RouteRule.parse(
            [self.namespace, *(self.route_exempt_namespace or ())],
            self.route_reserved or (),
            allow_catch_all=self.route_allow_catch_all,
            extra_kinds=self.route_extra_kind or (),
            max_hostnames=self.route_max_hostnames,
            exempt_classes=self.route_exempt_ingress_class or (),
        )

    @classmethod
    def parse(cls, arguments: Sequence[str]) -> Self:
        """The arguments after `serve`. A flag that only another release has is ignored.

        Raises ValueError.
        """
        app = typer.Typer(add_completion=False)
        lenient = {"ignore_unknown_options": True, "allow_extra_args": True}
        app.command(add_help_option=False, context_settings=lenient)(as_flags(lambda one: one))
        command = typer.main.get_command(app)
        try:
            settings: Self = command.invoke(command.make_context("serve", list(arguments)))
        except typer.TyperException as error:
            raise ValueError(error.format_message()) from None
        return settings

    @property
    def takoform(self) -> bool:
        """Whether the rules for domains and queue consumers are on."""
        return not self.no_takoform

    @property
    def warns(self) -> bool:
        return self.mode is Mode.WARN

    @property
    def trusted_callers(self) -> frozenset[str]:
        return frozenset(filter(None, (self.namespace, *self.trusted_caller_namespaces.split(","))))

    @property
    def client_names(self) -> tuple[str, ...]:
        return tuple(self.client_name or ())


def as_flags(use: Callable[[Settings], R]) -> Callable[..., R]:
    """A command for typer, which has each setting as a flag and calls `use` with them."""

    def command(**flags: Any) -> R:
        try:
            settings = Settings(**flags)
        except ValueError as error:
            raise typer.BadParameter(str(error)) from None
        return use(settings)

    command.__name__, command.__doc__ = use.__name__, use.__doc__
    command.__signature__ = inspect.signature(Settings)  # type: ignore[attr-defined]
    return command
