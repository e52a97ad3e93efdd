"""Traefik in front of a sandbox, and teams whose Service `web` answers with the team's name."""

from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from tests.support import objects, routes
from tests.support.api import eventually
from tests.support.traefik import backend, over_http, over_tls, own_addresses, traefik

GATEWAY_API = f"{routes.GATEWAY_GROUP}/v1"
_TEAMS = ("shop", "rival", "blog", routes.GATEWAY["namespace"])
# Traefik serves nothing until every kind that it watches exists.
_TRAEFIK_KINDS = (
    *("IngressRouteUDP", "Middleware", "MiddlewareTCP", "ServersTransport", "ServersTransportTCP"),
    *("TLSOption", "TLSStore", "TraefikService"),
)
_PROVIDERS = ("kubernetesIngress", "kubernetesCRD", "kubernetesGateway", "kubernetesIngressNGINX")
_NGINX = {
    "apiVersion": "networking.k8s.io/v1",
    "kind": "IngressClass",
    "metadata": {"name": "nginx"},
    "spec": {"controller": "k8s.io/ingress-nginx"},
}


@dataclass
class Edge:
    addresses: dict

    def answer(self, host, path="/", entry_point="web"):
        """The team that receives the request, or else what Traefik itself says."""
        address = self.addresses[entry_point]
        return over_tls(address, host) if entry_point == "tls" else over_http(address, host, path)

    def wait_for(self, expected, *request):
        eventually(lambda: self.answer(*request), expected)


@contextmanager
def edge(api, folder):
    """The entry point `plain` is apart from `web`, since one TCP route can take all of it."""
    _install_crds(api)
    with ExitStack() as stack:
        # A listener finds its entry point by the port alone, so each has its own.
        at = {name: stack.enter_context(own_addresses(1))[0] for name in ("web", "tls", "plain")}
        for team in _TEAMS:
            port = stack.enter_context(backend(team))
            api.store(objects.namespace(team), *service(team, "web", 80, port))
        api.store(_NGINX, *_shared_gateway(at["web"][1], at["tls"][1]))
        environment = {"KUBECONFIG": api.environment["KUBECONFIG"]}
        stack.enter_context(traefik(folder, at, {name: {} for name in _PROVIDERS}, environment))
        yield Edge(at)


def _install_crds(api):
    group = routes.GATEWAY_GROUP
    grants = routes.schemaless_crd(group, "ReferenceGrant", "v1beta1")
    versions = grants["spec"]["versions"]
    versions.append(versions[0] | {"name": "v1", "storage": False})
    routes.install_crds(
        api,
        *map(routes.crd, (*routes.GATEWAY_KINDS, routes.INGRESS_ROUTE, routes.INGRESS_ROUTE_TCP)),
        *(routes.schemaless_crd("traefik.io", kind, "v1alpha1") for kind in _TRAEFIK_KINDS),
        routes.schemaless_crd(group, "GatewayClass", "v1", "Cluster"),
        routes.schemaless_crd(group, "Gateway", "v1"),
        routes.schemaless_crd(group, "BackendTLSPolicy", "v1"),
        grants,
    )


def service(namespace, name, port, target):
    """A Service that leads to the port `target` on loopback."""
    meta = {"namespace": namespace, "name": name}
    spec = {"clusterIP": "None", "ports": [{"name": "web", "port": port}]}
    return (
        {"apiVersion": "v1", "kind": "Service", "metadata": meta, "spec": spec},
        {
            "apiVersion": "discovery.k8s.io/v1",
            "kind": "EndpointSlice",
            "metadata": meta | {"labels": {"kubernetes.io/service-name": name}},
            # The API server refuses a loopback address of type IPv4.
            "addressType": "FQDN",
            "ports": [{"name": "web", "port": target}],
            "endpoints": [{"addresses": ["127.0.0.1"], "conditions": {"ready": True}}],
        },
    )


def _shared_gateway(web, tls):
    everyone = {"allowedRoutes": {"namespaces": {"from": "All"}}}
    listeners = [
        {"name": "web", "port": web, "protocol": "HTTP"} | everyone,
        {"name": "tls", "port": tls, "protocol": "TLS", "tls": {"mode": "Passthrough"}} | everyone,
    ]
    return (
        {
            "apiVersion": GATEWAY_API,
            "kind": "GatewayClass",
            "metadata": {"name": "traefik"},
            "spec": {"controllerName": "traefik.io/gateway-controller"},
        },
        gateway(routes.GATEWAY, listeners),
    )


def gateway(metadata, listeners):
    spec = {"gatewayClassName": "traefik", "listeners": listeners}
    return {"apiVersion": GATEWAY_API, "kind": "Gateway", "metadata": metadata, "spec": spec}
