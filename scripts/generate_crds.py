"""Writes crds/ and the chart's copy of it from the models, and the chart's kinds of route."""

import json
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel

from claimkeeper.rules.routes.claims import CLAIM_SOURCES, CLAIM_VERSION, CLUSTER_CLAIMS
from claimkeeper.rules.routes.kinds.catalogue import INGRESSES, REVISION, STANDARD_KINDS, catalogue
from claimkeeper.rules.sources import Source
from claimkeeper.rules.specs import CLAIM_SPECS, SPECS
from claimkeeper.rules.takoform.kinds import GROUP, REFERENCES, VERSION, Kind

Schema = dict[str, Any]

ROOT = Path(__file__).resolve().parent.parent
# Helm reads nothing outside a chart, so the chart carries a copy.
FOLDERS = (ROOT / "crds", ROOT / "charts/claimkeeper/files/crds")
HEADER = "# Generated from src/claimkeeper/rules/specs.py by `make generate`. Do not edit.\n"
ROUTE_KINDS = ROOT / "charts/claimkeeper/files/route-kinds.yaml"

DESCRIPTIONS = {
    Kind.WORKER: "A worker that hostnames and queue consumers attach to.",
    Kind.QUEUE: "A queue that delivers each message at least once.",
    Kind.DOMAIN: "Attaches a hostname to a worker. A hostname has one holder in each tenant.",
    Kind.CONSUMER: (
        "Attaches a worker to a queue. A queue has one consumer, "
        "and no dead-letter path leads back to it."
    ),
    "HostnameClaim": (
        "Keeps hostnames for this namespace's routes, whether or not one uses them, "
        "and can share them with other namespaces."
    ),
    "ClusterHostnameClaim": (
        "An administrator's word on who may use these hostnames. It belongs to no namespace, "
        "so only those in sharedWith and openTo may."
    ),
}
SHORT_NAMES = {Kind.WORKER: "mw", Kind.QUEUE: "aloq", Kind.DOMAIN: "wcd", Kind.CONSUMER: "qc"}
SHORT_NAMES |= {"HostnameClaim": "hclaim", "ClusterHostnameClaim": "chclaim"}


def column(name: str, path: str, type_: str = "string", **more: int) -> Schema:
    return {"name": name, "type": type_, "jsonPath": path, **more}


READY = [
    column("Worker", ".spec.worker.name", priority=1),
    column("Ready", '.status.conditions[?(@.type=="Ready")].status'),
    column("Reason", '.status.conditions[?(@.type=="Ready")].reason'),
]
COLUMNS = {
    Kind.WORKER: [],
    Kind.QUEUE: [
        column("Retention", ".spec.messageRetentionSeconds", "integer"),
        column("Delay", ".spec.deliveryDelaySeconds", "integer"),
    ],
    Kind.DOMAIN: [column("Hostname", ".spec.hostname"), column("Tenant", ".status.tenant"), *READY],
    Kind.CONSUMER: [
        column("Queue", ".spec.queue.name"),
        column("Dead-Letter-Queue", ".spec.deadLetterQueue.name"),
        *READY,
    ],
}
CLAIM_COLUMNS = [
    column("Hostnames", ".spec.hostnames"),
    *READY[1:],
    column("Conflicts", ".status.conflictingRoutes", "integer"),
    column("Contact", ".spec.contact", priority=1),
]


def structural(schema: Schema, definitions: Schema) -> Schema:
    """Pydantic's JSON Schema in the subset that Kubernetes accepts."""
    schema = dict(schema)
    if {"type": "null"} in schema.get("anyOf", []):
        schema |= schema.pop("anyOf")[0]
        del schema["default"]
    if schema.get("nullable"):
        # Written into every stored object, it would show as a difference from the manifest.
        schema.pop("default", None)
    if reference := schema.pop("$ref", None):
        schema = definitions[reference.rpartition("/")[2]] | schema
    if "const" in schema:
        schema["enum"] = [schema.pop("const")]
    if "minimum" in schema:
        # `kubectl explain` shows a field's description, but neither its range nor its default.
        default = f"; {schema['default']} by default" if "default" in schema else ""
        schema["description"] += f" From {schema['minimum']} to {schema['maximum']}{default}."
    if properties := schema.pop("properties", None):
        schema["properties"] = {k: structural(v, definitions) for k, v in properties.items()}
    if limit := schema.get("maxItems", schema.get("maxProperties")):
        schema["description"] += f" At most {limit}."
    if schema.get("additionalProperties") is False:
        del schema["additionalProperties"]
    for inner in {"items", "additionalProperties"} & schema.keys():
        schema[inner] = structural(schema[inner], definitions)
    return {k: v for k, v in schema.items() if k not in ("title", "propertyNames", "$defs")}


def field(type_: str, description: str, **more: Any) -> Schema:
    return {"type": type_, "description": description, **more}


def conditions(reasons: str) -> Schema:
    condition = {
        "type": field("string", "Ready, or Stalled while the object breaks a rule."),
        "status": field("string", "True or False.", enum=["True", "False", "Unknown"]),
        "reason": field("string", reasons),
        "message": field("string", "The cause and the remedy."),
        "observedGeneration": field("integer", "The generation that was judged.", format="int64"),
        "lastTransitionTime": field("string", "When status last changed.", format="date-time"),
    }
    return field(
        "array",
        "The verdict on the stored object, by the kstatus conventions.",
        items={"type": "object", "required": ["type", "status"], "properties": condition},
        **{"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]},
    )


def status(**properties: Schema) -> Schema:
    judged = field("integer", "The generation last judged, or -1.", format="int64", default=-1)
    properties = {"observedGeneration": judged} | properties
    # The default makes a new object read as "not judged yet" rather than as healthy.
    return field("object", "Written by claimkeeper.", default={}, properties=properties)


def status_schema(kind: Kind, spec: Schema) -> Schema:
    properties = {
        "specDigest": field("string", "sha256: of the judged spec as RFC 8785 JSON."),
        "conditions": conditions(
            "Accepted, DependencyMissing, NoTenant, HostnameConflict, ConsumerConflict "
            "or DeadLetterCycle."
        ),
    }
    if kind is Kind.DOMAIN:
        properties["hostname"] = field("string", "The canonical hostname that was judged.")
        properties["tenant"] = field("string", "The tenant that it was judged in.")
    for name in REFERENCES:
        if name in spec["properties"]:
            properties[name] = field(
                "object",
                f"What spec.{name} resolved to.",
                properties={
                    "name": field("string", "The name of the target."),
                    "uid": field("string", "Its UID; absent while it does not exist."),
                },
            )
    return status(**properties)


def spec_schema(model: type[BaseModel]) -> Schema:
    schema = model.model_json_schema()
    # Copied, or YAML would write a part that is used twice as an alias.
    copy: Schema = json.loads(json.dumps(structural(schema, schema.get("$defs", {}))))
    return copy


def served(name: str, columns: list[Schema], schema: Schema) -> Schema:
    age = column("Age", ".metadata.creationTimestamp", "date")
    return {
        "name": name,
        "served": True,
        "storage": True,
        "additionalPrinterColumns": [*columns, age],
        "schema": {"openAPIV3Schema": schema},
    } | ({"subresources": {"status": {}}} if "status" in schema["properties"] else {})


def definition(group: str, kind: str, plural: str, scope: str, version: Schema) -> Schema:
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "scope": scope,
            "names": {
                "kind": kind,
                "listKind": f"{kind}List",
                "plural": plural,
                "singular": kind.lower(),
                "shortNames": [SHORT_NAMES[kind]],
                "categories": ["takoform" if group == GROUP else "claimkeeper"],
            },
            "versions": [version],
        },
    }


def crd(kind: Kind) -> Schema:
    spec = spec_schema(SPECS[kind])
    schema = field("object", DESCRIPTIONS[kind], properties={"spec": spec})
    if kind is not Kind.WORKER:
        schema["required"] = ["spec"]
    if kind in (Kind.DOMAIN, Kind.CONSUMER):
        schema["properties"]["status"] = status_schema(kind, spec)
    version = served(VERSION, COLUMNS[kind], schema)
    if kind is Kind.DOMAIN:
        version["selectableFields"] = [{"jsonPath": ".spec.hostname"}]
    return definition(GROUP, str(kind), kind.plural, "Namespaced", version)


def claim_crd(source: Source) -> Schema:
    properties = {
        "spec": spec_schema(CLAIM_SPECS[source.kind]),
        "status": status(
            conditions=conditions("Whether every name is in force, or why one is not."),
            conflictingRoutes=field("integer", "How many stored routes conflict with the claim."),
        ),
    }
    schema = field("object", DESCRIPTIONS[source.kind], properties=properties, required=["spec"])
    scope = "Cluster" if source is CLUSTER_CLAIMS else "Namespaced"
    version = served(CLAIM_VERSION, CLAIM_COLUMNS, schema)
    return definition(source.group, source.kind, source.plural, scope, version)


def files() -> dict[Path, str]:
    return {
        folder / f"{one['spec']['names']['plural']}.yaml": HEADER
        + yaml.safe_dump(one, sort_keys=False)
        for folder in FOLDERS
        for one in (*map(crd, Kind), *map(claim_crd, CLAIM_SOURCES))
    }


def route_kinds() -> str:
    """The catalogue, from which the chart makes its webhooks' rules and its roles."""
    webhooks = {source.key: "route" for source in STANDARD_KINDS} | {INGRESSES.key: "ingress"}
    kinds = [
        {
            "group": source.group,
            "version": source.version or "*",
            "kind": source.kind,
            "plural": source.plural,
            "annotations": list(getattr(source, "annotations", ())),
            "webhook": webhooks.get(source.key, "other"),
        }
        for source in catalogue()
    ]
    header = HEADER.replace("specs.py", "routes/kinds")
    return header + yaml.safe_dump({"revision": REVISION, "kinds": kinds}, sort_keys=False)


if __name__ == "__main__":
    for path, text in (files() | {ROUTE_KINDS: route_kinds()}).items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
