"""The names of the four kinds, and where the API serves them."""

from enum import StrEnum

GROUP = "edge.forms.takoform.com"
VERSION = "v1beta1"
API_VERSION = f"{GROUP}/{VERSION}"
# The names that a reference can have. A worker or queue named otherwise cannot be referred to.
REFERENCE_PATTERN = r"^[a-z][a-z0-9-]{0,62}$"


class Kind(StrEnum):
    WORKER = "ModuleWorker"
    QUEUE = "AtLeastOnceQueue"
    DOMAIN = "WorkerCustomDomain"
    CONSUMER = "QueueConsumer"

    @property
    def plural(self) -> str:
        return f"{self.lower()}s"

    def path(self, namespace: str | None = None, name: str | None = None) -> str:
        """The URL path of one object, of a namespace's objects, or of them all."""
        within = f"/namespaces/{namespace}" if namespace else ""
        return f"/apis/{API_VERSION}{within}/{self.plural}" + (f"/{name}" if name else "")


# The fields of a spec that name another object in the same namespace.
REFERENCES = {"worker": Kind.WORKER, "queue": Kind.QUEUE, "deadLetterQueue": Kind.QUEUE}
