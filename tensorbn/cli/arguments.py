"""What the commands share."""

import signal
import sys
import threading
from functools import partial
from pathlib import Path

import click

from tensorbn import BayesianNetwork, FormatError, MarkovNetwork, example, read
from tensorbn.examples import EXAMPLES

memory_limit_option = click.option(
    "--memory-limit",
    type=float,
    metavar="BYTES",
    help="Most working memory, such as 2e9. Default: half of what is free.",
)


def load(
    model: str, format: str | None = None, encoding: str | None = None
) -> BayesianNetwork | MarkovNetwork:
    if model in EXAMPLES:
        return example(model)
    if not Path(model).exists():
        raise FormatError(f"{model} is neither a file nor an example ({', '.join(EXAMPLES)}).")
    net = read(model, format, encoding)
    if not isinstance(net, BayesianNetwork | MarkovNetwork):
        raise FormatError(f"{model} is a hidden Markov model, not a network. Use decode.")
    return net


def clean_exit_on_signals() -> None:
    """Make them exceptions, so that unfinished output is removed. nohup's choice to ignore one stands."""
    if threading.current_thread() is threading.main_thread():
        for number in signal.Signals:
            if number.name in ("SIGTERM", "SIGHUP") and signal.getsignal(number) == signal.SIG_DFL:
                signal.signal(number, lambda received, _: sys.exit(128 + received))
                click.get_current_context().call_on_close(partial(signal.signal, number, signal.SIG_DFL))
