"""Requests to the API server: credentials, TLS, errors, and whether the server still answers."""

import asyncio
import logging
import ssl
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import aiohttp
import orjson
from kubernetes.aio.client.rest import RESTClientObject
from kubernetes.aio.config import ConfigException

from claimkeeper import __version__

log = logging.getLogger(__name__)

# Between two looks at the files, a call only reads the clock.
_FRESH_SECONDS = 1.0

ANY_TYPE = "*/*"
TIMEOUT_SECONDS = 30.0
# Twice this may wait unread on each connection.
_READ_BUFFER = 2**18
# Longer than a restart of one API server among several, or the rotation of a token.
OUT_OF_CONTACT_SECONDS = 10.0


class ClusterError(Exception):
    """A call did not succeed. Unless it is an ApiError below 500, a write may still have landed."""


class NoAnswer(ClusterError):
    """The connection could not be made, broke, or went silent."""


class ApiError(ClusterError):
    """The API server answered with a failure Status."""

    def __init__(self, code: int, status: dict[str, Any]) -> None:
        self.code = code
        self.reason: str = status.get("reason", "")
        self.message: str = status.get("message", "")
        self.retry_after: float | None = (status.get("details") or {}).get("retryAfterSeconds")
        super().__init__(f"{self.message} (HTTP {code})")


class Credentials:
    """What a call needs to be let in, kept current while the kubelet rotates a pod's files."""

    def __init__(self, configuration: Any, reload: Callable[[], None]) -> None:
        # Go accepts a CA without an Authority Key Identifier, as older EKS clusters have. Python
        # rejects it from 3.13 on. The chain and the server's name are verified all the same.
        configuration.disable_strict_ssl_verification = True
        self._configuration, self._reload = configuration, reload
        self._made_from = self._tls_inputs()
        self.tls: ssl.SSLContext = RESTClientObject(configuration).ssl_context
        self.authorization: str | None = None
        self.fresh_until = 0.0

    async def refresh(self) -> None:
        # A file that is missing or half written leaves the last good value in use.
        with suppress(ConfigException, OSError):
            self.authorization = await self._configuration.get_api_key_with_prefix(
                "BearerToken", alias="authorization"
            )
        with suppress(OSError):
            if (inputs := self._tls_inputs()) != self._made_from:
                self.tls = RESTClientObject(self._configuration).ssl_context
                self._made_from = inputs
                log.info("the cluster's CA or the client's certificate was reloaded")
        self.fresh_until = time.monotonic() + _FRESH_SECONDS

    def rejected(self) -> None:
        """After a 401: the token may have been rotated."""
        self.fresh_until = 0.0
        with suppress(ConfigException, OSError):
            self._reload()

    def _tls_inputs(self) -> list[bytes]:
        files = self._configuration.ssl_ca_cert, self._configuration.cert_file
        return [Path(file).read_bytes() for file in files if file]


class _Connector(aiohttp.TCPConnector):
    """Ends a connection that is given up, such as a cancelled watch's, without TLS's goodbye.

    Nothing waits for that goodbye, so the socket would outlast its client, by 30 s on a dead link.
    """

    async def connect(self, *arguments: Any, **options: Any) -> aiohttp.connector.Connection:
        connection = await super().connect(*arguments, **options)
        transport, loop = connection.transport, asyncio.get_running_loop()

        def end_if_given_up() -> None:
            if transport and transport.is_closing():
                transport.abort()

        def released() -> None:
            loop.call_soon(end_if_given_up)

        connection.add_callback(released)
        return connection


class Connection:
    """An async context manager. `configuration` is the official client's."""

    def __init__(
        self,
        configuration: Any,
        reload: Callable[[], None] = lambda: None,
        headers: Sequence[tuple[str, str]] = (),
    ) -> None:
        self.configuration = configuration
        self._credentials = Credentials(configuration, reload)
        self._headers = headers
        self._session = self._new_session()
        self._failing_since: float | None = None
        self._lost: str | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    async def authorization(self) -> str | None:
        """The current value of the Authorization header, if the credentials use one."""
        await self._credentials.refresh()
        return self._credentials.authorization

    def out_of_contact(self) -> str | None:
        """The cause, once every call for about ten seconds has got a 401 or no answer.

        Any other answer is contact, a failure too. Only calls tell, so keep making them.
        """
        return self._lost

    def new_session(self) -> aiohttp.ClientSession:
        """A session for another library, with this client's TLS settings, proxy and credentials.

        In a kopf login handler, return `kopf.AiohttpSession(server=client.configuration.host,
        aiohttp_session=client.new_session())`. kopf closes the session, and logs in again after a
        401, so make a new one each time. Each request has the current token. The CA is the one
        that was current when the session was made.
        """

        async def authorize(
            request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
        ) -> aiohttp.ClientResponse:
            if authorization := await self.authorization():
                request.headers["Authorization"] = authorization
            request.server_hostname = self.configuration.tls_server_name
            response = await send(request)
            if response.status == 401:
                self._credentials.rejected()
            return response

        return self._new_session(authorize)

    def _new_session(self, *middlewares: aiohttp.ClientMiddlewareType) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(
            # No limit: a backlog of one kind of call must not queue another kind behind it.
            connector=_Connector(ssl=self._credentials.tls, limit=0, keepalive_timeout=60),
            headers=[
                ("User-Agent", f"claimkeeper/{__version__}"),
                ("Accept-Encoding", "identity"),
                *self._headers,
            ],
            cookie_jar=aiohttp.DummyCookieJar(),
            proxy=self.configuration.proxy,
            read_bufsize=_READ_BUFFER,
            middlewares=middlewares,
        )

    @asynccontextmanager
    async def open(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        params: Mapping[str, str] | None = None,
        content_type: str = "application/json",
        accept: str = ANY_TYPE,
        timeout: float | aiohttp.ClientTimeout = TIMEOUT_SECONDS,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """One successful response, for callers that need its headers or its stream."""
        headers = {"Content-Type": content_type, "Accept": accept}
        credentials = self._credentials
        if time.monotonic() >= credentials.fresh_until:
            await credentials.refresh()
        if credentials.authorization:
            headers["Authorization"] = credentials.authorization
        try:
            async with self._session.request(
                method,
                self.configuration.host + path,
                params=params,
                data=None if body is None else orjson.dumps(body),
                headers=headers,
                server_hostname=self.configuration.tls_server_name,
                ssl=credentials.tls,
                timeout=_limits(timeout),
            ) as response:
                if response.status == 401:
                    credentials.rejected()
                    self._failed(f"{self.configuration.host} rejects the credentials (HTTP 401)")
                else:
                    self._failing_since = self._lost = None
                if response.status >= 400:
                    raise await _failure(response)
                yield response
        except (aiohttp.ClientError, OSError, orjson.JSONDecodeError) as error:
            cause = f"no answer from {self.configuration.host}: {_describe(error)}"
            self._failed(cause)
            raise NoAnswer(cause) from error

    def _failed(self, cause: str) -> None:
        now = time.monotonic()
        if self._failing_since is None:
            self._failing_since = now
        elif now - self._failing_since >= OUT_OF_CONTACT_SECONDS:
            self._lost = cause


@lru_cache(maxsize=16)
def _limits(timeout: float | aiohttp.ClientTimeout) -> aiohttp.ClientTimeout:
    return timeout if isinstance(timeout, aiohttp.ClientTimeout) else aiohttp.ClientTimeout(timeout)


def _describe(error: Exception) -> str:
    if isinstance(error, aiohttp.ClientHttpProxyError):
        # Its own text has the proxy's URL, which may hold a password.
        return f"the proxy answered {error.status} {error.message}"
    return str(error) or type(error).__name__


async def _failure(response: aiohttp.ClientResponse) -> ApiError:
    raw = await response.read()
    # Throttling and proxies answer in plain text.
    is_status = response.content_type == "application/json"
    status = orjson.loads(raw) if is_status else {"message": raw[:200].decode(errors="replace")}
    error = ApiError(response.status, status)
    if (after := response.headers.get("Retry-After", "")).isdigit():
        error.retry_after = int(after)
    return error
