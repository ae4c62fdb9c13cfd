"""`a2a-temporal setup`."""

from ...contracts.search_attributes import KEYWORDS, STATE, UPDATED
from ..runtime.running import CommandError, StopRequest, run, say
from . import options


def setup(config: options.Config = None) -> None:
    """Register the search attributes that tasks need in the Temporal namespace."""

    async def command(stop: StopRequest) -> None:
        from temporalio.converter import DataConverter
        from temporalio.service import RPCError

        from ...history import attributes
        from ...settings import Settings
        from ..runtime.connecting import Connection

        options.settings_from(config)  # Only checked: registering needs none of them.
        connection = Connection(Settings(), DataConverter.default)
        client = await connection.open()
        try:
            await attributes.register(client)
        except attributes.NotRegistered as error:
            raise CommandError(str(error)) from None
        except RPCError as error:
            raise CommandError(f"Temporal at {connection.address} did not answer: {error.message}") from None
        names = f"{STATE.name}, {UPDATED.name} and {KEYWORDS.name}"
        say(f"Namespace {client.namespace} at {connection.address} has the search attributes {names}.")

    run(command)
