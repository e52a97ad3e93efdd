"""The two routes that ask for nothing, and a route of each kind from which they might take."""

import zlib

from tests.support import routes
from tests.traffic.ways import TRAEFIK, gateway_route, ingress, ingress_route

CHALLENGES = "/.well-known/acme-challenge/"
SOLVER_PORT = 8089


def solver(namespace, host, token, service="web", port=80):
    """The HTTPRoute of cert-manager's pkg/issuer/acme/http/httproute.go, which was read, not run.

    It has a name in place of `generateName`, and no Challenge as its owner.
    """
    token_hash = zlib.adler32(token.encode())
    labels = {
        "acme.cert-manager.io/http-domain": str(zlib.adler32(host.encode())),
        "acme.cert-manager.io/http-token": str(token_hash),
        "acme.cert-manager.io/http01-solver": "true",
    }
    name, parent = f"cm-acme-http-solver-{token_hash}", routes.GATEWAY | {"kind": "Gateway"}
    manifest = routes.route(
        routes.HTTP_ROUTE, namespace, name, host, parents=[parent], labels=labels
    )
    backend = {"group": "", "kind": "Service", "name": service, "namespace": namespace}
    manifest["spec"]["rules"] = [
        {
            "matches": [{"path": {"type": "Exact", "value": CHALLENGES + token}}],
            "backendRefs": [backend | {"port": port, "weight": 1}],
        }
    ]
    return manifest


def redirect(namespace, gateway, rules=1):
    """To HTTPS, for every host of a Gateway in its own namespace."""
    manifest = routes.route(routes.HTTP_ROUTE, namespace, "to-https", parents=[{"name": gateway}])
    to_https = {"scheme": "https", "statusCode": 301}
    rule = {
        "matches": [{"path": {"type": "PathPrefix", "value": "/"}}],
        "filters": [{"type": "RequestRedirect", "requestRedirect": to_https}],
    }
    manifest["spec"]["rules"] = [rule] * rules
    return manifest


def bystanders():
    """Routes of `shop`, each by the label in a host that it serves, `www.LABEL.test`."""
    lowest = {f"{TRAEFIK}router.priority": "1"}
    return {
        "by-ingress": ingress("shop", "by-ingress", "www.by-ingress.test"),
        "by-wildcard": ingress("shop", "by-wildcard", "*.by-wildcard.test"),
        "by-nginx": ingress("shop", "by-nginx", "www.by-nginx.test", ingressClassName="nginx"),
        "by-match": ingress_route("shop", "by-match", "Host(`www.by-match.test`)"),
        "by-grpc": gateway_route(routes.GRPC_ROUTE, "shop", "by-grpc", "www.by-grpc.test"),
        "by-route": gateway_route(routes.HTTP_ROUTE, "shop", "by-route", "www.by-route.test"),
        "by-zone": gateway_route(routes.HTTP_ROUTE, "shop", "by-zone", "*.by-zone.test"),
        "by-lowest": ingress("shop", "by-lowest", "www.by-lowest.test", annotations=lowest),
    }
