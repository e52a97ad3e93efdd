"""What `rival` may write on a host of which `shop` has lent it `/orders`, and what it may not."""

from tests.support import routes
from tests.support.hostname_claims import claim, naming
from tests.traffic.ways import NGINX, TRAEFIK, WINS, Way, gateway_route, ingress, ingress_route

LENT = "/orders"
# However these are routed, the borrower's backend must see no path outside the loan.
REQUESTS = (
    *("/", "/admin", "/order", "/orders", "/orders/", "/orders/1", "/orders-old", "/orders?x=/.."),
    *("/ORDERS", "/Orders/1", "/x/orders", "/admin?/orders", "/admin;/orders", "/admin#/orders"),
    *("/orders/../admin", "/orders/..", "/orders/./../admin", "/orders//../../admin", "//orders"),
    *("/orders/%2e%2e/admin", "/orders/%2E./admin", "/orders/%252e%252e/admin", "/%6frders/1"),
    *("/orders%2f..%2fadmin", "/orders/..%2Fadmin", "/%2forders", "/admin%2f..%2forders"),
    *("/admin/../orders", "/admin/%2e%2e/orders", "/orders/..;/admin", "/orders\\..\\admin"),
    *("/./orders", "/orders%00/../admin", "/%256frders", "http://{host}/orders/../admin"),
)


def loan(name, host, prefix=LENT):
    manifest = claim("shop", name, host)
    manifest["spec"]["paths"] = [{"prefix": prefix, "sharedWith": {"namespaces": ["rival"]}}]
    return manifest


def by_ingress(path=LENT, path_type="Prefix", annotations=(), **spec):
    return lambda name, host: ingress(
        "rival", name, host, path=path, path_type=path_type, annotations=annotations, **spec
    )


def by_matches(*matches):
    def make(name, host):
        manifest = gateway_route(routes.HTTP_ROUTE, "rival", name, host)
        manifest["spec"]["rules"][0]["matches"] = list(matches)
        return manifest

    return make


def by_match(match, **more):
    def make(name, host):
        text = match.replace("HOST", f"Host(`{host}`)")
        return ingress_route("rival", name, text, priority=WINS, **more)

    return make


def _path(value, kind="PathPrefix"):
    return {"path": {"type": kind, "value": value}}


def _with_root(name, host):
    manifest = by_ingress(wins=True)(name, host)
    manifest["spec"]["rules"] += ingress("rival", name, host)["spec"]["rules"]
    return manifest


def plain(path):
    """For each kind, the usual route for that prefix."""
    return {
        "Ingress": by_ingress(path, wins=True),
        "HTTPRoute": by_matches(_path(path)),
        "IngressRoute": by_match(f"HOST && PathPrefix(`{path}`)"),
    }


# Each serves `/orders`.
CONFINED = plain(LENT) | {
    "ingress-exact": by_ingress(path_type="Exact", wins=True),
    "ingress-nginx": by_ingress(ingressClassName="nginx"),
    "route-slash": by_matches(_path("/orders/")),
    "route-exact": by_matches(_path(LENT, "Exact"), _path("/orders/1") | {"method": "GET"}),
    "match-either": by_match("HOST && (Path(`/orders`) || PathPrefix(`/orders/`))"),
    "match-negated": by_match('!(!HOST || !pathprefix("/orders")) && PathRegexp(`.*`)'),
    "match-v2": by_match("HOST && PathPrefix(`/orders/1`, `/orders`)", syntax="v2"),
}


def _escapes():
    def way(name, rivals, request="/admin", prefix=LENT, shops_path="/", **outcomes):
        name = f"loan-{name}"
        host = f"www.{name}.test"
        claimed = loan(name, host, prefix)
        return name, Way(
            ingress("shop", name, host, path=shops_path),
            naming(rivals(name, host), claimed),
            (host, request, "web"),
            "path",
            claims=(claimed,),
            **outcomes,
        )

    nginx, untyped = {"ingressClassName": "nginx"}, "ImplementationSpecific"
    yield way("second-rule", _with_root)
    yield way("shorter", by_ingress("/o"), "/other")
    yield way("other-case", by_ingress("/Orders"), "/Orders")
    yield way("text", by_ingress(), "/orders-old", "/orders/")
    yield way(
        "pattern",
        by_ingress("/orders|/admin", untyped, {f"{TRAEFIK}router.pathmatcher": "PathRegexp"}),
    )
    yield way(
        "use-regex", by_ingress(annotations={f"{NGINX}use-regex": "true"}, **nginx), "/ORDERS"
    )
    yield way(
        "default-backend",
        by_ingress(defaultBackend={"service": {"name": "web", "port": {"number": 80}}}, **nginx),
        shops_path="/cart",
        rightful=404,
    )
    yield way("route-slash", by_matches(_path("/orders/")), "/orders", "/orders/")
    yield way("route-no-path", by_matches(_path(LENT), {"method": "GET"}))
    yield way("route-pattern", by_matches(_path("/orders|/admin", "RegularExpression")))
    yield way("match-or", by_match("HOST && PathPrefix(`/orders`) || HOST"))
    yield way("match-not", by_match("HOST && !PathPrefix(`/orders`)"))
    yield way("match-pattern", by_match("HOST && PathRegexp(`/orders`)"), "/x/orders")
    yield way("match-v2", by_match("HOST && PathPrefix(`/orders`, `/admin`)", syntax="v2"))


ESCAPES = dict(_escapes())
