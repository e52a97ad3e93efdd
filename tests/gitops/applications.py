"""An example Application with a Git repository of its own, as its user sees it."""

import os
import shutil
import subprocess
import time

import yaml

from claimkeeper.manifests.text.fields import dig
from tests.gitops.commits import ROOT, example
from tests.support.api import eventually

# Far above what a step takes on a busy machine. Only a failing test waits this long.
_PATIENCE_SECONDS = 240
_REFRESH_SECONDS = 5
_ASK = "argocd.argoproj.io/refresh"
_REFRESH = {"metadata": {"annotations": {_ASK: "normal"}}}


class Application:
    def __init__(self, api, check, repository, file):
        """`manifest` may be changed until the first commit, which creates it."""
        self._api, self._check, self._repository = api, check, repository
        (self.manifest,) = example(f"argocd/{file}")
        self.manifest["metadata"]["name"] = repository.name
        self.source = self.manifest["spec"]["source"]
        self.source["repoURL"] = repository.as_uri()
        self.retry = self.manifest["spec"]["syncPolicy"]["retry"]
        self.retry["backoff"] |= {"duration": "1s", "maxDuration": "2s"}
        self.revision = None
        repository.mkdir()
        self._git("init", f"--initial-branch={self.source['targetRevision']}")

    def commit(self, *manifests):
        """These become all that the Application's folder has."""
        (self._folder() / "resources.yaml").write_text(yaml.safe_dump_all(manifests))
        return self._publish()

    def commit_as_shipped(self):
        """The folder of this project that the Application names."""
        shutil.copytree(ROOT / self.source["path"], self._folder(), dirs_exist_ok=True)
        return self._publish()

    def edit(self, changes):
        self._api.patch(self.manifest, changes).stored()

    def refresh(self):
        """Waits until Argo CD has compared the cluster with Git once more."""
        self.edit(_REFRESH)
        self.until(lambda: _ASK not in self._api.get(self.manifest)["metadata"]["annotations"])

    def sync(self, *more_options):
        """Starts a sync as `argocd app sync` does, and waits until Argo CD has taken it up."""
        options = [*self.manifest["spec"]["syncPolicy"]["syncOptions"], *more_options]
        user = {"username": "test"}
        earlier = self.status().get("history", ())
        operation = {"initiatedBy": user, "sync": {"syncOptions": options}}
        # Left in place, a self-heal's list of resources would narrow this sync's second wave.
        self.edit({"operation": operation, "status": {"operationState": None}})

        def taken_up():
            # Argo CD clears the last operation before it records the next, and a self-heal may
            # replace that before it is seen. The history keeps it then.
            status = self.status()
            finished = [one for one in status.get("history", ()) if one not in earlier]
            operations = (dig(status, "operationState", "operation"), *finished)
            return any(dig(one, "initiatedBy", "username") == "test" for one in operations)

        self.until(taken_up)
        return self

    def status(self):
        return self._api.get(self.manifest).get("status", {})

    def operation(self):
        return self.status().get("operationState", {})

    def resources(self, field="status"):
        """The `status` or `health` of each object, by kind and name."""
        listed = self.status().get("resources", ())
        return {(one["kind"], one["name"]): one.get(field) for one in listed}

    def health(self, kind, name):
        """An object's health, and the reason with which the check's message begins."""
        found = self.resources("health").get((kind, name)) or {}
        return found.get("status"), found.get("message", "").partition(":")[0]

    def state(self):
        """How the last commit compares, the health, and the phase of the last sync."""
        stored = self._api.get(self.manifest)
        status = stored.get("status", {})
        if status.get("sync", {}).get("revision") != self.revision:
            return None
        phase = (
            "Running" if "operation" in stored else status.get("operationState", {}).get("phase")
        )
        return status["sync"]["status"], status["health"].get("status"), phase

    def synced(self, health="Healthy"):
        self.until(self.state, ("Synced", health, "Succeeded"))

    def reports(self, text):
        """Waits until a sync says that, whether it has failed, will be retried or is running."""
        self.until(lambda: text in self.operation().get("message", ""))

    def until(self, read, *expected):
        """`eventually`, with refreshes in place of Argo CD's poll, which takes minutes."""
        refreshed = time.monotonic()

        def refreshing():
            nonlocal refreshed
            self._check()
            if time.monotonic() - refreshed > _REFRESH_SECONDS:
                self._api.patch(self.manifest, _REFRESH)
                refreshed = time.monotonic()
            return read()

        try:
            return eventually(refreshing, *expected, seconds=_PATIENCE_SECONDS)
        except AssertionError as error:
            error.add_note(yaml.safe_dump(self._api.get(self.manifest)))
            raise

    def _folder(self):
        (folder := self._repository / self.source["path"]).mkdir(parents=True, exist_ok=True)
        return folder

    def _publish(self):
        self._git("add", ".")
        self._git("commit", "--message=Change")
        first, self.revision = self.revision is None, self._git("rev-parse", "HEAD")
        if first:
            self._api.store(self.manifest)
        else:
            self.edit(_REFRESH)
        return self

    def _git(self, *arguments):
        # Without the user's settings, or the variables that point a Git hook at their repository.
        environment = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
        command = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com", *arguments]
        output = subprocess.check_output(command, cwd=self._repository, env=environment, text=True)
        return output.strip()
