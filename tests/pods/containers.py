"""Starting Pods, and running programs in them."""

from tests.pods import image
from tests.support.api import eventually
from tests.support.objects import unique

# A process's user, and all of its groups.
IDENTITY = "import os; print(os.getuid(), *{os.getgid(), *os.getgroups()})"
_POD = {"apiVersion": "v1", "kind": "Pod"}


def of_the_image(**fields):
    """A spec that leaves the user and the group to the image. `fields` go to its container."""
    container = {
        "name": "main",
        "image": f"{image.REPOSITORY}:{image.TAG}",
        "imagePullPolicy": "Never",
        "securityContext": {"runAsNonRoot": True, "readOnlyRootFilesystem": True},
    }
    return {"restartPolicy": "Never", "containers": [container | fields]}


def start(api, namespace, spec):
    """The Pod, once it is ready."""
    pod = _POD | {"metadata": {"namespace": namespace, "name": unique("pod")}, "spec": spec}
    # A namespace gets its default ServiceAccount a moment after it is made.
    eventually(lambda: api.create(pod).message, "")
    name = f"pod/{pod['metadata']['name']}"
    ready = kubectl(api, pod, "wait", "--for=condition=Ready", "--timeout=3m", name)
    assert ready.returncode == 0, kubectl(api, pod, "describe", name).stdout
    return api.get(pod)


def start_idle(api, namespace):
    waiting = ["python", "-c", "import signal; signal.pause()"]
    return start(api, namespace, of_the_image(command=waiting))


def replicas(api):
    path = "/api/v1/namespaces/claimkeeper/pods?labelSelector=app.kubernetes.io/component=webhook"
    return [_POD | pod for pod in api.request("GET", path).stored()["items"]]


def kubectl(api, pod, *arguments):
    return api.run("kubectl", f"--namespace={pod['metadata']['namespace']}", *arguments)


def python(api, pod, program, *arguments):
    """What the program prints in the Pod's container."""
    name = pod["metadata"]["name"]
    done = kubectl(api, pod, "exec", name, "--", "python", "-c", program, *arguments)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def read(api, pod, path):
    return python(api, pod, "import sys; print(open(sys.argv[1]).read())", path)


def log(api, pod):
    done = kubectl(api, pod, "logs", pod["metadata"]["name"])
    assert done.returncode == 0, done.stderr
    return done.stdout
