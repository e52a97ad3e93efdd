"""The ways in which `rival` can receive requests that are meant for `shop`.

All are in place at once, so each has a zone of its own, and a catch-all keeps to one path.
"""

from typing import NamedTuple

from tests.support import routes
from tests.support.hostname_claims import claim

WINS = 100_000
TRAEFIK = "traefik.ingress.kubernetes.io/"
NGINX = "nginx.ingress.kubernetes.io/"
_SERVICE = {"group": "", "kind": "Service", "name": "web", "port": 80, "weight": 1}


class Way(NamedTuple):
    shops: dict
    rivals: dict
    # The host, the path and the entry point.
    request: tuple
    # The cause with which the rule refuses the rival's route.
    cause: str
    # What the request gets with the rival's route, and without it.
    stolen: str | int = "rival"
    rightful: str | int | None = "shop"
    # Stored once the rule is on.
    claims: tuple = ()


def ingress(
    team,
    name,
    *hosts,
    path="/",
    path_type="ImplementationSpecific",
    wins=False,
    annotations=(),
    **spec,
):
    notes = {f"{TRAEFIK}router.priority": str(WINS)} if wins else {}
    manifest = routes.ingress(team, name, *hosts, annotations=notes | dict(annotations))
    for rule in manifest["spec"].get("rules", ()):
        rule["http"]["paths"][0] |= {"path": path, "pathType": path_type}
    manifest["spec"] |= spec
    return manifest


def gateway_route(kind, team, name, *hosts, path="/"):
    """With the defaults that Gateway API's own CRDs would fill in."""
    listener = "tls" if kind == routes.TLS_ROUTE else "web"
    manifest = routes.route(
        kind, team, name, *hosts, parents=[routes.GATEWAY | {"sectionName": listener}]
    )
    rule = {"backendRefs": [_SERVICE]}
    if kind == routes.HTTP_ROUTE:
        rule["matches"] = [{"path": {"type": "PathPrefix", "value": path}}]
    manifest["spec"]["rules"] = [rule]
    return manifest


def ingress_route(team, name, match, **more):
    return routes.traefik_route(routes.INGRESS_ROUTE, team, name, match, **more)


def tcp_route(team, name, match, entry_point="tls", **more):
    manifest = routes.traefik_route(routes.INGRESS_ROUTE_TCP, team, name, match, **more)
    tls = {"tls": {"passthrough": True}} if entry_point == "tls" else {}
    manifest["spec"] = {"routes": manifest["spec"]["routes"], "entryPoints": [entry_point], **tls}
    return manifest


def _ways():
    """Each function takes the way's name, which is also its path, and shop's host."""

    def way(name, cause, rivals, shops=ingress, entry_point="web", **outcomes):
        host = f"www.{name}.test"
        request = host, f"/{name}", entry_point
        return name, Way(shops("shop", name, host), rivals(name, host), request, cause, **outcomes)

    def wildcard(host):
        return host.replace("www", "*")

    def on_wildcard(team, name, host):
        return ingress(team, name, wildcard(host))

    def by_ingress(hosts):
        return lambda name, host: ingress("rival", name, hosts(host), path=f"/{name}", wins=True)

    def by_matcher(key):
        def make(name, _):
            matcher = {TRAEFIK + key: "Path(`/no`) || PathPrefix"}
            own = f"own-{name}.test"
            return ingress("rival", name, own, path=f"/{name}", wins=True, annotations=matcher)

        return make

    def by_nginx(annotation, value, own):
        def make(name, host):
            notes = {NGINX + annotation: value.format(host=host)}
            own_host = own.format(name=name)
            return ingress("rival", name, own_host, annotations=notes, ingressClassName="nginx")

        return make

    def on_other_path(team, name, host):
        return ingress(team, name, host, path="/cart")

    def by_match(match, **more):
        def make(name, host):
            text = match.format(host=host, upper=host.upper(), name=name)
            return ingress_route("rival", name, text, priority=WINS, **more)

        return make

    def by_http_route(hosts):
        return lambda name, host: gateway_route(
            routes.HTTP_ROUTE, "rival", name, *hosts(host), path=f"/{name}"
        )

    def on_sni(team, name, host):
        return tcp_route(team, name, f"HostSNI(`{host}`)")

    def zone(name):
        return (claim("", name, f"*.{name}.test", sharedWith=["shop", "rival"]),)

    yield way("member", "taken", by_ingress(str), claims=zone("member"))
    yield way(
        "member-route", "taken", by_http_route(lambda host: [host]), claims=zone("member-route")
    )
    yield way("member-match", "taken", by_match("Host(`{host}`)"), claims=zone("member-match"))
    yield way("member-wildcard", "covers", by_ingress(wildcard), claims=zone("member-wildcard"))
    yield way("wildcard", "covers", by_ingress(wildcard))
    yield way("beneath", "covered", by_ingress(str), on_wildcard)
    yield way("no-host", "catch-all", by_ingress(lambda _: ""))
    yield way(
        "default-backend",
        "catch-all",
        lambda name, _: ingress("rival", name),
        on_other_path,
        rightful=404,
    )
    yield way("path-matcher", "catch-all", by_matcher("router.pathmatcher"))
    yield way("capital-matcher", "catch-all", by_matcher("Router.PathMatcher"))
    yield way("alias", "taken", by_nginx("server-alias", "{host}", "own-{name}.test"))
    yield way(
        "www-redirect",
        "taken",
        by_nginx("from-to-www-redirect", "true", "{name}.test"),
        on_other_path,
        stolen=308,
        rightful=404,
    )
    yield way(
        "www-capitals",
        "taken",
        by_nginx("from-to-www-redirect", "tRue", "{name}.test"),
        on_other_path,
        stolen=308,
        rightful=404,
    )
    yield way("route-wildcard", "covers", by_http_route(lambda host: [wildcard(host)]))
    yield way("route-no-host", "catch-all", by_http_route(lambda _: []))
    yield way("match-host", "taken", by_match("Host(`{host}`)"))
    yield way("match-spelling", "taken", by_match('HOST("{upper}.")'))
    yield way("match-pattern", "covers", by_match(r"HostRegexp(`^.+\.{name}\.test$`)"))
    yield way("match-template", "covers", by_match("HostRegexp(`{{s}}.{name}.test`)", syntax="v2"))
    yield way("match-or", "catch-all", by_match("Host(`own-{name}.test`) || Path(`/{name}`)"))
    yield way("match-not", "catch-all", by_match("!Host(`own-{name}.test`) && Path(`/{name}`)"))
    yield way(
        "sni",
        "taken",
        lambda name, host: tcp_route("rival", name, f"HostSNI(`{host}`)", priority=WINS),
        on_sni,
        "tls",
    )
    yield way(
        "plain-tcp",
        "catch-all",
        lambda name, _: tcp_route("rival", name, "HostSNI(`*`)", "plain"),
        entry_point="plain",
    )


WAYS = dict(_ways())
