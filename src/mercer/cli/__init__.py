"""The `mercer` command."""

from collections.abc import Sequence

__all__ = ["main"]


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command and exit: with 0 on success, 1 for bad data, and 2 for bad usage."""
    try:
        from mercer.cli.app import app
        from mercer.cli.console import plain_messages
    except KeyboardInterrupt:  # the imports take a second or two
        raise SystemExit(130) from None

    with plain_messages():
        app(arguments, prog_name="mercer")
