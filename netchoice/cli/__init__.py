"""The ``netchoice`` command: arguments in, table out."""

import os
import sys
import warnings
from collections.abc import Sequence

from netchoice.cli.messages import FAILED, INTERRUPTED, PIPE_CLOSED, ask, in_flags, say
from netchoice.cli.output import check_output, write
from netchoice.cli.parser import make_parser
from netchoice.network.questions import Question


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command with `argv`, or the arguments of the process, and return its exit status."""
    argv = sys.argv[1:] if argv is None else argv
    args = make_parser().parse_args(argv)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("default", UserWarning)
            warnings.showwarning = lambda message, *_: say("warning", in_flags(str(message)))
            check_output(args)
            text, status = args.run(args)
            write(text, args.output)
        return status
    except KeyboardInterrupt:
        say("error", "Interrupted.")
        return INTERRUPTED
    except BrokenPipeError:
        # Or Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        say("error", "The pipe was closed before the whole table was written.")
        return PIPE_CLOSED
    except OSError as error:
        say("error", f"{error.filename}: {error.strerror}." if error.filename else str(error))
    except MemoryError:
        say("error", "Out of memory. Narrow --start and --stop, or lower NETCHOICE_CACHE_MB.")
    except Question as question:
        ask(question, argv)
    except (ValueError, ImportError) as error:
        say("error", in_flags(str(error)))
    return FAILED
