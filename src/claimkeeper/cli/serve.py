"""`claimkeeper serve`. Its flags are the fields of `Settings`."""

import typer

from claimkeeper.cluster.settings import Settings, as_flags


@as_flags
def serve(settings: Settings) -> None:
    """Run the webhooks and the status controller."""
    import logging

    import uvloop

    from claimkeeper.kube.connection import ClusterError
    from claimkeeper.webhook import logs, replica

    logs.configure(settings.log_level)
    try:
        uvloop.run(replica.serve(settings))
    except Exception as error:
        expected = isinstance(error, ClusterError)
        logging.getLogger(__name__).error("stopped: %s", error, exc_info=not expected)
        raise typer.Exit(1) from None
