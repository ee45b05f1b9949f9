"""`cortivox serve`: OpenAI's, Vosk's and Wyoming's protocols."""

from typing import Any

import click

from cortivox.cli import options
from cortivox.cli.messages import tell
from cortivox.errors import InputError

_PORT = click.IntRange(0, 65535)


@click.command("serve")
@click.option("--host", default="127.0.0.1", show_default=True, help="Any but loopback needs --api-key or --no-key.")
@click.option("--port", type=_PORT, default=8000, show_default=True, help="For OpenAI's API, Vosk's and the page.")
@click.option("--wyoming-port", type=_PORT, help="Also speak Wyoming, on this port; Home Assistant suggests 10300.")
@click.option("--api-key", envvar="CORTIVOX_API_KEY", metavar="KEY", help="Better given as $CORTIVOX_API_KEY.")
@click.option("--no-key", is_flag=True, help="Serve anyone who can reach --host.")
@click.option("--allow-host", "names", multiple=True, metavar="NAME", help="A name that clients use for this server.")
@click.option(
    "--keyword",
    "-k",
    "wake_words",
    multiple=True,
    default=["computer", "hey jarvis"],
    show_default=True,
    metavar="PHRASE",
    help="A wake word to offer over Wyoming; may be repeated.",
)
@click.option(
    "--rate",
    type=click.IntRange(1_000, 768_000),
    default=8000,
    show_default=True,
    metavar="HZ",
    help="The rate of a Vosk client that states none.",
)
@options.model
@options.language
@options.dictionary
@options.vocabulary
@options.sensitivity
@options.preset
@options.search
@options.jobs
def command(
    host: str,
    port: int,
    wyoming_port: int | None,
    api_key: str | None,
    no_key: bool,
    names: tuple[str, ...],
    wake_words: tuple[str, ...],
    rate: int,
    jobs: int | None,
    **settings: Any,
) -> None:
    """Serve speech recognition to the clients of OpenAI, Vosk and Wyoming (Home Assistant).

    Ctrl-C or SIGTERM stops it once the running requests have their answers.
    """
    try:
        from cortivox.server.access import Access
        from cortivox.server.limits import limits_for
        from cortivox.server.running import Server, bound_socket, is_loopback
        from cortivox.server.service import Service
    except ModuleNotFoundError as error:
        message = "serve needs the extra 'server': pip install '.[server]', or python3 run.py setup server"
        raise InputError(message) from error

    http, wyoming = bound_socket(host, port), None if wyoming_port is None else bound_socket(host, wyoming_port)
    if not (is_loopback(http) or api_key or no_key):
        raise click.UsageError(
            f"Other machines can reach {host}. Set CORTIVOX_API_KEY, or give --no-key to serve them all. "
            "A key protects HTTP and WebSockets, but not Wyoming, which has no way to send one."
        )
    if not (is_loopback(http) or api_key):
        tell("Warning: there is no API key, so anyone who can reach this machine can use the server.")
    elif api_key and wyoming:
        tell("Warning: the API key cannot protect Wyoming; anyone who can reach its port can use it.")
    service = Service(options.given(**settings), wake_words if wyoming else (), jobs, limits_for(settings))
    service.warm_up()
    access = Access(api_key or None, [name.lower() for name in names])
    Server(service, access, rate, http, wyoming).run_until_stopped()
