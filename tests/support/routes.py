"""Routes of every kind for tests, and small CRDs that stand in for the real ones.

The CRDs have the real names and versions, and keep any field as it is written. Those of Gateway
API's routes have the real schema of the two fields that claimkeeper reads. Kinds go by
`Source.key`.
"""

import json

from tests.support.api import eventually, path_of, plural_of, retried
from tests.support.objects import unique
from tests.support.replicas import LEASES, LEDGER

GATEWAY_GROUP = "gateway.networking.k8s.io"
INGRESS, HTTP_ROUTE, GRPC_ROUTE, TLS_ROUTE = "Ingress", "HTTPRoute", "GRPCRoute", "TLSRoute"
# The served versions of each kind. The first is the one that is stored.
VERSIONS = {HTTP_ROUTE: ("v1", "v1beta1"), GRPC_ROUTE: ("v1",), TLS_ROUTE: ("v1",)}
GATEWAY_KINDS = tuple(VERSIONS)
ROUTE_KINDS = (INGRESS, *GATEWAY_KINDS)

LISTENER_SET = "ListenerSet.gateway.networking.k8s.io"
X_LISTENER_SET = "XListenerSet.gateway.networking.x-k8s.io"
INGRESS_ROUTE, INGRESS_ROUTE_TCP = "IngressRoute.traefik.io", "IngressRouteTCP.traefik.io"
HTTP_PROXY = "HTTPProxy.projectcontour.io"
VIRTUAL_SERVICE = "VirtualService.networking.istio.io"
VIRTUAL_SERVER = "VirtualServer.k8s.nginx.org"
BIG_IP_SERVER = "VirtualServer.cis.f5.com"
OPENSHIFT_ROUTE = "Route.route.openshift.io"
DOMAIN_MAPPING = "DomainMapping.serving.knative.dev"
DNS_ENDPOINT = "DNSEndpoint.externaldns.k8s.io"
SERVICE = "Service"
# Not built in.
SITE = "Site.sites.example"

_OTHER_VERSIONS = {
    LISTENER_SET: "v1",
    X_LISTENER_SET: "v1alpha1",
    INGRESS_ROUTE: "v1alpha1",
    INGRESS_ROUTE_TCP: "v1alpha1",
    "IngressRoute.traefik.containo.us": "v1alpha1",
    "IngressRouteTCP.traefik.containo.us": "v1alpha1",
    HTTP_PROXY: "v1",
    VIRTUAL_SERVICE: "v1",
    OPENSHIFT_ROUTE: "v1",
    VIRTUAL_SERVER: "v1",
    "TransportServer.k8s.nginx.org": "v1",
    BIG_IP_SERVER: "v1",
    "TransportServer.cis.f5.com": "v1",
    DOMAIN_MAPPING: "v1beta1",
    DNS_ENDPOINT: "v1alpha1",
}
# In its order.
CATALOGUE = (*ROUTE_KINDS, *_OTHER_VERSIONS, SERVICE)
# Those of Kubernetes, Traefik, Contour and Istio.
ALL_KINDS = CATALOGUE[: CATALOGUE.index(VIRTUAL_SERVICE) + 1]

ALIAS = "nginx.ingress.kubernetes.io/server-alias"
PATH_MATCHER = "traefik.ingress.kubernetes.io/router.pathmatcher"
EXTERNAL_DNS = "external-dns.alpha.kubernetes.io/hostname"
CLAIMS, SOLVER = "claimkeeper.takoform.com/claims", "acme.cert-manager.io/http01-solver"
# A value for `routes.extraKinds`, and the same as `RouteRule.parse` takes it. The first two repeat
# built-in kinds, as the values of an install of 0.3.0 may.
EXTRA_KINDS = [
    {"group": "k8s.nginx.org", "version": "v1", "kind": "VirtualServer"}
    | {"plural": "virtualservers", "fields": ["spec.host"]},
    {"group": "", "version": "v1", "kind": "Service"}
    | {"plural": "services", "annotations": [EXTERNAL_DNS]},
    {"group": "sites.example", "version": "v1", "kind": "Site"}
    | {"plural": "sites", "fields": ["spec.host"]},
]
EXTRA_KINDS_JSON = [json.dumps(one) for one in EXTRA_KINDS]
# The same for `helm --set`, which drops an empty value unless a comma follows it.
EXTRA_KINDS_VALUES = [
    f"routes.extraKinds[{n}].{key}={{{value[0]}}}"
    if isinstance(value, list)
    else f"routes.extraKinds[{n}].{key}={value},"
    for n, kind in enumerate(EXTRA_KINDS)
    for key, value in kind.items()
]

GATEWAY = {"name": "shared", "namespace": "gateways"}
MESH_SERVICE = {"group": "", "kind": "Service", "name": "web"}

# On `route_sandbox`: an exempt namespace, a hostname that is reserved for two others, and how many
# hostnames a namespace may store.
EXEMPT, RESERVED, SHARERS = "platform", "shared.example.com", ("shop", "blog")
MAX_HOSTNAMES = 2000
# There too: a class whose Ingresses ask for nothing.
EXEMPT_CLASS = "tailscale"


def schemaless_crd(group, kind, version, scope="Namespaced"):
    anything = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    served = {"name": version, "served": True, "storage": True, "subresources": {"status": {}}}
    approval = {"api-approved.kubernetes.io": "unapproved, a stand-in for tests"}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural_of(kind)}.{group}", "annotations": approval},
        "spec": {
            "group": group,
            "scope": scope,
            "names": {"kind": kind, "plural": plural_of(kind)},
            "versions": [served | {"schema": {"openAPIV3Schema": anything}}],
        },
    }


def crd(key, versions=None):
    """Of any kind but Ingress and Service. Older Gateway APIs serve TLSRoute in alpha versions."""
    if key in GATEWAY_KINDS:
        return _gateway_crd(key, versions)
    kind, _, group = key.partition(".")
    return schemaless_crd(group, kind, _OTHER_VERSIONS.get(key, "v1"))


def _gateway_crd(kind, versions):
    text = {"type": "string"}
    parent = {
        "group": text | {"default": GATEWAY_GROUP},
        "kind": text | {"default": "Gateway"},
        "name": text,
        "namespace": text,
        "sectionName": text,
        "port": {"type": "integer"},
    }
    anything = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    spec = {
        "hostnames": {"type": "array", "items": text | {"maxLength": 253}},
        "parentRefs": {"type": "array", "items": {"type": "object", "properties": parent}},
    }
    schema = {
        "type": "object",
        "required": ["spec"],
        "properties": {"spec": anything | {"properties": spec}, "status": anything},
    }
    plural = f"{kind.lower()}s"
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {
            "name": f"{plural}.{GATEWAY_GROUP}",
            # The API server wants this on every CRD in a k8s.io group.
            "annotations": {"api-approved.kubernetes.io": "unapproved, a stand-in for tests"},
        },
        "spec": {
            "group": GATEWAY_GROUP,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [
                {
                    "name": version,
                    "served": True,
                    "storage": position == 0,
                    "subresources": {"status": {}},
                    "schema": {"openAPIV3Schema": schema},
                }
                for position, version in enumerate(versions or VERSIONS[kind])
            ],
        },
    }


def install_crds(api, *definitions):
    """Applies these CRDs, or else Gateway API's three, and waits until they are served."""
    definitions = definitions or [crd(kind) for kind in GATEWAY_KINDS]
    for definition in definitions:
        api.apply(definition, force=True).stored()
    for spec in (definition["spec"] for definition in definitions):
        for version in spec["versions"]:
            root, plural = f"/apis/{spec['group']}/{version['name']}", spec["names"]["plural"]

            def served(root=root, plural=plural):
                listed = api.request("GET", root).body.get("resources", ())
                found = any(resource["name"] == plural for resource in listed)
                return found and api.request("GET", f"{root}/{plural}?limit=1").ok

            eventually(served, version["served"])


def install_all_crds(api):
    """Those of the catalogue and of `EXTRA_KINDS`."""
    install_crds(api, *map(crd, (*GATEWAY_KINDS, *_OTHER_VERSIONS, SITE)))


def delete_crd(api, kind):
    """Deletes the CRD, and with it every route of that kind."""
    api.delete(crd(kind)).stored()
    eventually(lambda: api.get(crd(kind)), None)


def ingress(namespace, name, *hostnames, **metadata):
    """One rule for each hostname. With none, the Ingress has a default backend alone."""
    backend = {"service": {"name": "web", "port": {"number": 80}}}
    http = {"paths": [{"path": "/", "pathType": "Prefix", "backend": backend}]}
    rules = [{"host": hostname, "http": http} for hostname in hostnames]
    return {
        "apiVersion": "networking.k8s.io/v1",
        "kind": INGRESS,
        "metadata": {"namespace": namespace, "name": name, **metadata},
        "spec": {"rules": rules} if rules else {"defaultBackend": backend},
    }


def route(kind, namespace, name, *hostnames, parents=(GATEWAY,), version="v1", **metadata):
    """An object of any kind here that asks for these names, or with none for any host.

    A kind with one host takes one name. Without one it asks for nothing, as a Service does. A
    DomainMapping is named for its host, if it is given one.
    `parents` and `version` apply to Gateway API's routes.
    """
    if kind == INGRESS:
        return ingress(namespace, name, *hostnames, **metadata)
    if kind == SERVICE:
        spec = {"clusterIP": "None", "ports": [{"port": 80}]}
        annotations = {EXTERNAL_DNS: ",".join(hostnames)} if hostnames else {}
        meta = {"namespace": namespace, "name": name, "annotations": annotations, **metadata}
        return {"apiVersion": "v1", "kind": kind, "metadata": meta, "spec": spec}
    if kind == DOMAIN_MAPPING:
        return manifest(kind, namespace, (*hostnames, name)[0], {"ref": {"name": "w"}}, **metadata)
    if kind not in GATEWAY_KINDS:
        return manifest(kind, namespace, name, _spec(kind.partition(".")[0], hostnames), **metadata)
    spec = {"parentRefs": list(parents), "rules": [{"backendRefs": [{"name": "web", "port": 80}]}]}
    return {
        "apiVersion": f"{GATEWAY_GROUP}/{version}",
        "kind": kind,
        "metadata": {"namespace": namespace, "name": name, **metadata},
        "spec": spec | ({"hostnames": list(hostnames)} if hostnames else {}),
    }


def redirect(namespace, name, **rule):
    """The usual redirect to HTTPS, on a Gateway of its own namespace. `rule` goes into its rule."""
    to_https = {"type": "RequestRedirect", "requestRedirect": {"scheme": "https"}}
    parent = {"name": "own", "sectionName": "http"}
    spec = {"parentRefs": [parent], "rules": [{"filters": [to_https]} | rule]}
    return route(HTTP_ROUTE, namespace, name) | {"spec": spec}


def near_redirects(namespace, name):
    """By what sets it apart, each route that is nearly that redirect, and is a catch-all."""
    usual = redirect(namespace, name)
    (rule,), (parent,) = usual["spec"]["rules"], usual["spec"]["parentRefs"]

    def to(**where):
        return [{"type": "RequestRedirect", "requestRedirect": {"scheme": "https"} | where}]

    rules = {
        "backend": {"backendRefs": [{"name": "web", "port": 80}]},
        "other host": {"filters": to(hostname="rival.example.com")},
        "other port": {"filters": to(port=8443)},
        "other path": {"filters": to(path={"type": "ReplaceFullPath", "replaceFullPath": "/a"})},
        "other scheme": {"filters": to(scheme="http")},
        "second filter": {"filters": [*to(), {"type": "RequestMirror"}]},
        "no filter": {"filters": []},
        "longer match": {"matches": [{"path": {"type": "PathPrefix", "value": "/login"}}]},
        "exact match": {"matches": [{"path": {"type": "Exact", "value": "/"}}]},
        "method": {"matches": [{"path": {"value": "/"}, "method": "GET"}]},
    }
    specs = {
        "second rule": {"rules": [rule, rule]},
        "foreign parent": {"parentRefs": [parent, GATEWAY]},
        "listener set": {"parentRefs": [parent | {"kind": "ListenerSet"}]},
        "no parent": {"parentRefs": []},
        "default gateways": {"useDefaultGateways": "All"},
    }
    found = {why: redirect(namespace, name, **one) for why, one in rules.items()}
    return found | {why: usual | {"spec": usual["spec"] | one} for why, one in specs.items()}


def of_class(manifest, name):
    return manifest | {"spec": manifest["spec"] | {"ingressClassName": name}}


def traefik_route(key, namespace, name, *matches, **more):
    """An IngressRoute or IngressRouteTCP with these matches. `more` goes into each route."""
    return manifest(key, namespace, name, _traefik_spec("TCP" in key, matches, more))


def manifest(key, namespace, name, spec, **metadata):
    kind, _, group = key.partition(".")
    return {
        "apiVersion": f"{group}/{_OTHER_VERSIONS.get(key, 'v1')}",
        "kind": kind,
        "metadata": {"namespace": namespace, "name": name, **metadata},
        "spec": spec,
    }


def _spec(kind, hostnames):
    if kind.endswith("ListenerSet"):
        named = [{"hostname": hostname} for hostname in hostnames] or [{}]
        listeners = [
            {"name": f"l{n}", "port": 80, "protocol": "HTTP"} | one for n, one in enumerate(named)
        ]
        return {"parentRef": GATEWAY, "listeners": listeners}
    if kind.startswith("IngressRoute"):
        tcp = kind.endswith("TCP")
        matches = [_match("HostSNI" if tcp else "Host", hostname) for hostname in hostnames]
        return _traefik_spec(tcp, matches or ["HostSNI(`*`)" if tcp else "PathPrefix(`/`)"], {})
    if kind == "VirtualService":
        http = [{"route": [{"destination": {"host": "web"}}]}]
        return {"hosts": list(hostnames or ["*"]), "gateways": ["gateways/shared"], "http": http}
    if kind == "DNSEndpoint":
        record = {"recordType": "A", "targets": ["192.0.2.1"]}
        return {"endpoints": [{"dnsName": hostname} | record for hostname in hostnames]}
    (hostname,) = hostnames or [None]
    if kind == "HTTPProxy":
        root = {"virtualhost": {"fqdn": hostname}} if hostname else {}
        return root | {"routes": [{"services": [{"name": "web", "port": 80}]}]}
    assert kind in ("VirtualServer", "TransportServer", "Route", "Site"), kind
    return {"host": hostname} if hostname else {}


def _match(matcher, hostname):
    if hostname.startswith("*."):
        suffix = hostname[1:].replace(".", r"\.")
        return f"{matcher}Regexp(`^.+{suffix}$`)"
    return f"{matcher}(`{hostname}`)"


def _traefik_spec(tcp, matches, more):
    rest = {"services": [{"name": "web", "port": 80}]} | ({} if tcp else {"kind": "Rule"}) | more
    return {"routes": [{"match": match} | rest for match in matches]} | ({"tls": {}} if tcp else {})


def with_hostnames(written, *hostnames):
    """The merge patch that gives that object exactly these hostnames."""
    field = "rules" if written["kind"] == INGRESS else "hostnames"
    spec = route(written["kind"], "", "", *hostnames)["spec"]
    return {"spec": {field: None} | {k: spec[k] for k in (field, "defaultBackend") if k in spec}}


def hostnames_of(stored):
    if stored["kind"] == INGRESS:
        return [rule["host"] for rule in stored["spec"].get("rules", ()) if "host" in rule]
    return stored["spec"].get("hostnames", [])


def stored_routes(api, namespace=None, kinds=ROUTE_KINDS):
    """Every stored object of those kinds, in one namespace or in all."""
    paths = {kind: path_of(route(kind, namespace, ""), named=False) for kind in kinds}
    return [
        item | {"kind": kind}  # A list of built-in objects leaves the kind out.
        for kind, path in paths.items()
        for item in api.request("GET", path).stored()["items"]
    ]


def new_hostname():
    return f"{unique('www')}.example.com"


def admit(api, *manifests):
    """Creates each in turn. Just after a start, a write may first be told to retry."""
    return [retried(lambda one=one: api.create(one)).stored() for one in manifests]


def refuse(api, manifest):
    """The message of claimkeeper's refusal to create it, which must have stored nothing."""
    message = retried(lambda: api.create(manifest)).refusal()
    assert api.get(manifest) is None
    return message


def solve_challenges(api, where, host):
    """What cert-manager does for HTTP-01: a solver comes and goes, twice over with an overlap."""
    for kind in (INGRESS, HTTP_ROUTE):
        solver = route(kind, where, "", host, generateName="cm-acme-http-solver-")
        for stored in admit(api, solver, solver):
            api.delete(stored).stored()


def taken(hostname):
    """How the refusal of another namespace's hostname begins."""
    return f'hostname "{hostname}" belongs to another namespace'


def route_ledgers(api):
    """The content of each by its Lease's name, which ends in a digest of the rule's settings."""
    leases = (lease["metadata"] for lease in api.request("GET", LEASES).stored()["items"])
    return {
        meta["name"]: json.loads(meta["annotations"][LEDGER])
        for meta in leases
        if meta["name"].startswith("ledger-routes-")
    }


def pending_routes(api, namespace):
    """The names of that namespace's objects that have an entry in a route ledger."""
    pending = (entry for ledger in route_ledgers(api).values() for entry in ledger["pending"])
    return [entry["name"] for entry in pending if entry["namespace"] == namespace]


def release(namespace, name, values, **spec):
    return {
        "apiVersion": "helm.toolkit.fluxcd.io/v2",
        "kind": "HelmRelease",
        "metadata": {"namespace": namespace, "name": name},
        "spec": {"values": values, **spec},
    }
