"""Ingresses and Gateway API routes for tests, and small CRDs that stand in for Gateway API's.

The CRDs have the real names and versions, and the real schema of the two fields that claimkeeper
reads. They keep any other field as it is written.
"""

import json

from tests.support.api import eventually, path_of, retried
from tests.support.objects import unique
from tests.support.replicas import LEASES, LEDGER

GATEWAY_GROUP = "gateway.networking.k8s.io"
INGRESS, HTTP_ROUTE, GRPC_ROUTE, TLS_ROUTE = "Ingress", "HTTPRoute", "GRPCRoute", "TLSRoute"
# The served versions of each kind. The first is the one that is stored.
VERSIONS = {HTTP_ROUTE: ("v1", "v1beta1"), GRPC_ROUTE: ("v1",), TLS_ROUTE: ("v1",)}
GATEWAY_KINDS = tuple(VERSIONS)
ROUTE_KINDS = (INGRESS, *GATEWAY_KINDS)

GATEWAY = {"name": "shared", "namespace": "gateways"}
MESH_SERVICE = {"group": "", "kind": "Service", "name": "web"}


def crd(kind, versions=None):
    """Older Gateway API releases serve TLSRoute as v1alpha2 or v1alpha3."""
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
    """Applies these CRDs, or else all three, and waits until they are served and discoverable."""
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
    """An object of any of the four kinds. `parents` and `version` do not apply to an Ingress."""
    if kind == INGRESS:
        return ingress(namespace, name, *hostnames, **metadata)
    spec = {"parentRefs": list(parents), "rules": [{"backendRefs": [{"name": "web", "port": 80}]}]}
    return {
        "apiVersion": f"{GATEWAY_GROUP}/{version}",
        "kind": kind,
        "metadata": {"namespace": namespace, "name": name, **metadata},
        "spec": spec | ({"hostnames": list(hostnames)} if hostnames else {}),
    }


def with_hostnames(manifest, *hostnames):
    """The merge patch that gives that object exactly these hostnames."""
    field = "rules" if manifest["kind"] == INGRESS else "hostnames"
    spec = route(manifest["kind"], "", "", *hostnames)["spec"]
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


def taken(hostname):
    """How the refusal of another namespace's hostname begins."""
    return f'hostname "{hostname}" belongs to another namespace'


def route_ledger(api):
    """The content of the route ledger, or None."""
    reply = api.request("GET", f"{LEASES}/ledger-routes")
    if reply.code == 404:
        return None
    return json.loads(reply.stored()["metadata"]["annotations"][LEDGER])


def pending_routes(api, namespace):
    """The names of that namespace's objects that have an entry in the route ledger."""
    pending = (route_ledger(api) or {}).get("pending", ())
    return [entry["name"] for entry in pending if entry["namespace"] == namespace]


def release(namespace, name, values, **spec):
    return {
        "apiVersion": "helm.toolkit.fluxcd.io/v2",
        "kind": "HelmRelease",
        "metadata": {"namespace": namespace, "name": name},
        "spec": {"values": values, **spec},
    }
