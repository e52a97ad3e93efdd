"""Reads a kubeconfig as kubectl does.

The official client turns one cluster and one user into a connection. This module does what that
client leaves out or does differently: merging files, impersonation, exec plugins and proxies.
"""

import base64
import os
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

import orjson
import yaml
from kubernetes.aio.client import Configuration
from kubernetes.aio.config.kube_config import FileOrData, KubeConfigLoader
from kubernetes.client.rest import should_bypass_proxies

from claimkeeper.children import child_environment
from claimkeeper.kube.connection import ClusterError

_FILE_FIELDS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")
# With one of these, kubectl does not run the user's exec plugin.
_STATIC = ("token", "tokenFile", "username", "client-certificate", "client-certificate-data")
# As in Go, these are never reached through a proxy that only the environment names.
_LOOPBACK = "localhost,127.0.0.0/8,::1"
# So that a credential does not expire on its way to the server.
_MARGIN = timedelta(seconds=10)


@dataclass(frozen=True)
class Context:
    """One context of a kubeconfig, with the cluster and the user that it names."""

    namespace: str | None
    cluster: dict[str, Any]
    user: dict[str, Any]

    async def configuration(self) -> Any:
        """The official client's Configuration. Runs the user's exec plugin, if there is one."""
        # As kubectl does, send no credential without TLS.
        user = dict(self.user) if urlsplit(self.cluster["server"]).scheme == "https" else {}
        command = user.pop("exec", None)
        if "token" in user and _has_text(user.get("tokenFile")):
            del user["token"]  # kubectl falls back on it only if the file has none.
        only = {
            "current-context": "it",
            "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
            "clusters": [{"name": "it", "cluster": self.cluster}],
            "users": [{"name": "it", "user": user}],
        }
        configuration = Configuration()
        await KubeConfigLoader(only).load_and_set(configuration)
        if token := configuration.api_key.get("BearerToken"):
            configuration.api_key["BearerToken"] = token.strip()  # A token file ends in a newline.
        if command and not any(key in user for key in _STATIC):
            plugin = ExecPlugin(command, self.cluster)
            plugin.renew(configuration)
            configuration.refresh_api_key_hook = plugin.renew
        configuration.proxy = proxy_for(configuration.host, self.cluster.get("proxy-url"))
        return configuration

    def impersonation(self) -> list[tuple[str, str]]:
        """The headers for `as`, `as-uid`, `as-groups` and `as-user-extra`."""
        headers = [("Impersonate-Group", group) for group in self.user.get("as-groups", ())]
        for key, values in self.user.get("as-user-extra", {}).items():
            headers += [(f"Impersonate-Extra-{quote(key, safe='')}", value) for value in values]
        if "as-uid" in self.user:
            headers.append(("Impersonate-Uid", self.user["as-uid"]))
        if "as" in self.user:
            headers.append(("Impersonate-User", self.user["as"]))
        elif headers:
            raise ValueError("its user has as-uid, as-groups or as-user-extra without `as`")
        return headers


def _has_text(file: str | None) -> bool:
    try:
        return bool(file and Path(file).read_bytes().strip())
    except OSError:
        return False


def _location(path: Path | None) -> str:
    return str(path or os.environ.get("KUBECONFIG") or "~/.kube/config")


def unusable(path: Path | None, cause: object) -> ClusterError:
    remedy = "give --kubeconfig" if path else "set KUBECONFIG to"
    return ClusterError(
        f"cannot use the kubeconfig {_location(path)}: {cause}; "
        f"{remedy} a file that works with kubectl"
    )


def read_context(path: Path | None = None, name: str | None = None) -> Context:
    """Without a path, reads `KUBECONFIG` or `~/.kube/config`. Raises ClusterError."""
    named: dict[str, dict[str, Any]] = {"context": {}, "cluster": {}, "user": {}}
    try:
        # The first file to set the current context, or to define a name, wins.
        for folder, content in _files(path):
            name = name or content.get("current-context")
            for part, found in named.items():
                for entry in content.get(f"{part}s") or ():
                    found.setdefault(str(entry["name"]), _resolved(entry.get(part) or {}, folder))
    except OSError as error:
        raise unusable(path, error.strerror) from error
    except yaml.YAMLError as error:
        # The parser's own message quotes the line, which may hold a token.
        mark = getattr(error, "problem_mark", None)
        where = f" at line {mark.line + 1}" if mark else ""
        raise unusable(path, f"it is not YAML{where}") from None
    except (AttributeError, KeyError, TypeError) as error:
        raise unusable(path, "it does not have a kubeconfig's fields") from error

    if not named["context"]:
        raise unusable(path, "it has no contexts")
    if (context := named["context"].get(str(name))) is None:
        fault = f'has no context "{name}"' if name else "has no current context"
        raise ClusterError(
            f"the kubeconfig {_location(path)} {fault}; "
            f"give --context one of: {', '.join(sorted(named['context']))}"
        )
    cluster = named["cluster"].get(str(context.get("cluster")), {})
    if "server" not in cluster:
        raise unusable(path, f'the context "{name}" names no cluster that has a server')
    user = named["user"].get(str(context["user"])) if "user" in context else {}
    if user is None:
        raise unusable(path, f'the context "{name}" names a user that is not defined')
    return Context(context.get("namespace"), cluster, user)


def _files(path: Path | None) -> Iterator[tuple[Path, Any]]:
    listed = [path] if path else [Path(one) for one in _location(None).split(os.pathsep) if one]
    files = [file.expanduser().absolute() for file in listed]
    # A list may name files that do not exist. If none does, reading the first says so.
    for file in [file for file in files if file.exists()] or files:
        yield file.parent, yaml.safe_load(file.read_bytes()) or {}


def _resolved(entry: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Without its empty fields, and with paths that no longer depend on the file's folder."""
    entry = {key: value for key, value in entry.items() if value}
    entry |= {key: str(folder / entry[key]) for key in _FILE_FIELDS if key in entry}
    if "exec" in entry and os.sep in entry["exec"]["command"]:
        entry["exec"] = entry["exec"] | {"command": str(folder / entry["exec"]["command"])}
    return entry


def proxy_for(server: str, configured: str | None = None) -> str | None:
    """The cluster's `proxy-url`, or else the proxy that the environment gives for this server."""
    url = urlsplit(server)
    proxy = configured or _variable(f"{url.scheme}_proxy")
    direct = f"{_LOOPBACK},{_variable('no_proxy')}".replace("*.", ".")
    with_port = server if url.port else f"{url.scheme}://{url.netloc}:443"
    if not proxy or (not configured and should_bypass_proxies(with_port, direct)):
        return None
    scheme, separator, _ = proxy.partition("://")
    if separator and scheme not in ("http", "https"):
        raise ClusterError(
            f"a {scheme} proxy is not supported; use an http or https proxy, or list "
            f"{url.hostname} in NO_PROXY"
        )
    return proxy if separator else f"http://{proxy}"


def _variable(name: str) -> str:
    return os.environ.get(name.upper()) or os.environ.get(name, "")


class ExecPlugin:
    """Runs a kubeconfig's credential plugin, such as `aws eks get-token` or `kubelogin`.

    The official client carries on as an anonymous user when a plugin fails, and hides the plugin's
    prompts. Here a failure ends the call, and the plugin has the terminal.
    """

    def __init__(self, settings: dict[str, Any], cluster: dict[str, Any]) -> None:
        self._settings, self._cluster = settings, cluster
        self._expiry: datetime | None = datetime.now(UTC)

    def renew(self, configuration: Any) -> None:
        """Puts a credential into the configuration, unless the last one still holds."""
        if self._expiry is None or datetime.now(UTC) + _MARGIN < self._expiry:
            return
        output = self._run()
        try:
            status = orjson.loads(output)["status"]
            expiry = status.get("expirationTimestamp")
            if status.get("token"):
                configuration.api_key["BearerToken"] = f"Bearer {status['token']}"
            if status.get("clientCertificateData") or not status.get("token"):
                configuration.cert_file = _as_file(status["clientCertificateData"])
                configuration.key_file = _as_file(status["clientKeyData"])
            self._expiry = datetime.fromisoformat(expiry).astimezone(UTC) if expiry else None
        except (AttributeError, KeyError, TypeError, ValueError):
            raise self._failure("printed no ExecCredential with a token or a certificate") from None

    def _run(self) -> bytes:
        settings = self._settings
        # Standard input may be the manifests that `check -` reads.
        interactive = settings.get("interactiveMode") != "Never" and os.isatty(0)
        spec: dict[str, Any] = {"interactive": interactive}
        if settings.get("provideClusterInfo"):
            spec["cluster"] = self._cluster_info()
        request = {"apiVersion": settings.get("apiVersion"), "kind": "ExecCredential", "spec": spec}
        variables = {one["name"]: one["value"] for one in settings.get("env") or ()}
        variables["KUBERNETES_EXEC_INFO"] = orjson.dumps(request).decode()
        try:
            done = subprocess.run(
                [settings["command"], *map(str, settings.get("args") or ())],
                env=child_environment() | variables,
                stdin=None if interactive else subprocess.DEVNULL,
                stdout=subprocess.PIPE,
            )
        except OSError as error:
            remedy = " ".join((settings.get("installHint") or "install it").split())
            raise self._failure(f"cannot be run: {error.strerror}", remedy) from error
        if done.returncode:
            raise self._failure(f"failed with exit code {done.returncode}")
        return done.stdout

    def _cluster_info(self) -> dict[str, Any]:
        info = dict(self._cluster)
        if file := info.pop("certificate-authority", None):
            info["certificate-authority-data"] = base64.b64encode(Path(file).read_bytes()).decode()
        for extension in info.pop("extensions", ()):
            if extension["name"] == "client.authentication.k8s.io/exec":
                info["config"] = extension["extension"]
        return info

    def _failure(
        self, what: str, remedy: str = "log in again, and check that kubectl works"
    ) -> ClusterError:
        command = self._settings["command"]
        return ClusterError(f"the kubeconfig's credential plugin {command} {what}; {remedy}")


def _as_file(pem: str) -> str:
    """A private temporary file, since Python's TLS reads a key only from one."""
    if not pem:
        raise ValueError("empty")
    return str(FileOrData({"pem-data": pem}, "pem", base64_file_content=False).as_file())
