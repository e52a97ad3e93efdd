"""`claimkeeper serve`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from claimkeeper.cli.options import SingleTenant, TenantLabel
from claimkeeper.cluster.settings import Mode, Settings
from claimkeeper.rules.routes.rule import DEFAULT_MAX_HOSTNAMES, RouteRule
from claimkeeper.rules.takoform.tenancy import DEFAULT_TENANT_LABEL, Tenancy

_DAY = 86_400


class LogLevel(StrEnum):
    DEBUG = "debug"
    INFO = "info"
    WARNING = "warning"
    ERROR = "error"


def serve(
    namespace: Annotated[
        str, typer.Option(help="claimkeeper's own namespace, for its ledgers and its CA Secret.")
    ] = "claimkeeper",
    name: Annotated[
        str, typer.Option(help="The name of the Service and of both webhook configurations.")
    ] = "claimkeeper",
    tenant_label: TenantLabel = DEFAULT_TENANT_LABEL,
    single_tenant: SingleTenant = False,
    bind_address: Annotated[
        str | None,
        typer.Option(envvar="CLAIMKEEPER_BIND_ADDRESS", help="Listen here, not on all addresses."),
    ] = None,
    port: Annotated[int, typer.Option(min=1, max=65535, help="HTTPS, for reviews.")] = 9443,
    metrics_port: Annotated[
        int, typer.Option(min=1, max=65535, help="HTTP, for /metrics, /readyz and /healthz.")
    ] = 8080,
    tls_dir: Annotated[
        Path | None,
        typer.Option(help="Serve this folder's tls.crt and tls.key, not the built-in CA's."),
    ] = None,
    client_ca_file: Annotated[
        Path | None, typer.Option(help="Require a client certificate signed by one of these CAs.")
    ] = None,
    client_name: Annotated[
        list[str] | None,
        typer.Option(help="Require that certificate to have this common name. Repeatable."),
    ] = None,
    ca_lifetime: Annotated[
        int, typer.Option(min=30, metavar="SECONDS", help="The life of a built-in CA.")
    ] = 365 * _DAY,
    leaf_lifetime: Annotated[
        int, typer.Option(min=6, metavar="SECONDS", help="The life of a certificate it signs.")
    ] = 7 * _DAY,
    shutdown_delay: Annotated[
        float, typer.Option(min=0, metavar="SECONDS", help="How long to serve on after SIGTERM.")
    ] = 5,
    log_level: Annotated[
        LogLevel, typer.Option(help="Refusals are logged at info.")
    ] = LogLevel.INFO,
    mode: Annotated[
        Mode, typer.Option(help="Under warn, stored domains are not rewritten.")
    ] = Mode.ENFORCE,
    strict_references: Annotated[
        bool,
        typer.Option("--strict-references", help="Refuse a new reference that does not resolve."),
    ] = False,
    no_takoform: Annotated[
        bool, typer.Option("--no-takoform", help="Judge routes alone, and need no CRD.")
    ] = False,
    routes: Annotated[
        Mode | None, typer.Option(help="Turn on the rule for Ingress and Gateway API hostnames.")
    ] = None,
    route_exempt_namespace: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Ignore this namespace's routes. Repeatable."),
    ] = None,
    route_reserved: Annotated[
        list[str] | None,
        typer.Option(metavar="HOST=NS,NS", help="Only these may use the hostname. Repeatable."),
    ] = None,
    route_strict: Annotated[
        bool,
        typer.Option("--route-strict", help="Judge a route by every request it could receive."),
    ] = False,
    route_allow_catch_all: Annotated[
        bool,
        typer.Option("--route-allow-catch-all", help="Admit routes that can match any host."),
    ] = False,
    route_extra_kind: Annotated[
        list[str] | None,
        typer.Option(metavar="JSON", help="One entry of routes.extraKinds. Repeatable."),
    ] = None,
    route_max_hostnames: Annotated[
        int, typer.Option(min=1, metavar="N", help="The most hostnames in one namespace.")
    ] = DEFAULT_MAX_HOSTNAMES,
) -> None:
    """Run the webhooks and the status controller."""
    if client_name and client_ca_file is None:
        raise typer.BadParameter("--client-name needs --client-ca-file")
    if leaf_lifetime > ca_lifetime:
        raise typer.BadParameter("--leaf-lifetime must not exceed --ca-lifetime")
    if no_takoform and routes is None:
        raise typer.BadParameter("--no-takoform leaves no rule turned on; add --routes")
    if route_strict and routes is None:
        raise typer.BadParameter("--route-strict needs --routes")
    if (route_allow_catch_all or route_extra_kind) and not route_strict:
        flag = "--route-extra-kind" if route_extra_kind else "--route-allow-catch-all"
        raise typer.BadParameter(f"{flag} needs --route-strict")
    try:
        route_rule = RouteRule.parse(
            [namespace, *(route_exempt_namespace or ())],
            route_reserved or (),
            strict=route_strict,
            allow_catch_all=route_allow_catch_all,
            extra_kinds=route_extra_kind or (),
            max_hostnames=route_max_hostnames,
        )
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None

    import logging

    import uvloop

    from claimkeeper.kube.connection import ClusterError
    from claimkeeper.webhook import logs, replica

    logs.configure(log_level)
    settings = Settings(
        namespace=namespace,
        name=name,
        tenancy=Tenancy(tenant_label, single_tenant),
        bind_address=bind_address,
        port=port,
        metrics_port=metrics_port,
        tls_dir=tls_dir,
        client_ca_file=client_ca_file,
        client_names=tuple(client_name or ()),
        ca_lifetime=ca_lifetime,
        leaf_lifetime=leaf_lifetime,
        shutdown_delay=shutdown_delay,
        mode=mode,
        strict_references=strict_references,
        takoform=not no_takoform,
        routes=routes,
        route_rule=route_rule,
    )
    try:
        uvloop.run(replica.serve(settings))
    except Exception as error:
        expected = isinstance(error, ClusterError)
        logging.getLogger(__name__).error("stopped: %s", error, exc_info=not expected)
        raise typer.Exit(1) from None
