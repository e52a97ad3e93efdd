"""One question's access to the cluster. A 403 narrows the answer, and any other failure ends it."""

from collections.abc import Callable
from dataclasses import dataclass

from claimkeeper.cluster.settings import Installed
from claimkeeper.kube.client import Client, Json
from claimkeeper.kube.connection import ApiError
from claimkeeper.who.answer import WhoAnswer


class Forbidden(Exception):
    """The user's rights do not allow the call."""


@dataclass
class Inquiry:
    client: Client
    answer: WhoAnswer
    # Where to look when the user may not look everywhere: `--namespace`, or the context's.
    home: str
    # None if there is no install, or the user may not read it.
    settings: Installed | None = None
    settings_hidden: bool = False

    async def matching(
        self, path: str, wanted: Callable[[Json], bool], selector: str | None = None
    ) -> list[Json] | None:
        """The wanted items of a list, or None if the user may not list it."""
        try:
            return [body async for body in self.client.stream(path, selector) if wanted(body)]
        except ApiError as error:
            if error.code != 403:
                raise
            return None

    async def read(self, path: str) -> Json | None:
        """The object, if it exists. Raises Forbidden."""
        try:
            return await self.client.find(path)
        except ApiError as error:
            if error.code != 403:
                raise
            raise Forbidden from error
