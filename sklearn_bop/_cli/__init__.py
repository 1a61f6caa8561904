"""The command ``sklearn-bop``.

`main` reads the command line (`arguments`), runs a subcommand (`commands`), and turns
the outcome into an exit status. An audit opens the file (`reading`), audits its
`predictions` or does the `training`, writes the `reports`, and applies the `gate`.
"""

import gc
import traceback
import warnings
from collections.abc import Sequence

from sklearn_bop._cli import console
from sklearn_bop._cli.arguments import parse
from sklearn_bop._cli.console import InputError, one_line
from sklearn_bop._warnings import AuditWarning


def launch() -> int:
    """Run `main` as the whole of a process."""
    # Imports make many objects and no garbage. Searching them for cycles, as they load
    # and again at exit, would take a fifth of a short run.
    gc.set_threshold(200_000)
    status = main()
    gc.freeze()
    return status


def main(argv: Sequence[str] | None = None) -> int:
    """Run ``sklearn-bop`` with these arguments, and return its exit status."""
    try:
        args = parse(argv)
        # Imported late, so that --help and usage errors need not wait for NumPy.
        from sklearn_bop._cli import commands

        with warnings.catch_warnings():
            _show_warnings_once()
            return commands.run(args)
    except SystemExit as stop:  # --help and --version
        return int(stop.code or 0)
    except InputError as error:
        console.error(str(error))
        return 2
    except MemoryError:
        console.error(
            "Out of memory. Train on fewer rows or columns, or save predictions as "
            "Parquet, which is audited without being loaded."
        )
        return 2
    except KeyboardInterrupt:
        console.error("Interrupted.")
        return 130
    except BaseException:
        # Python would exit with 1, which a release gate takes for a verdict. A panic
        # in a library written in Rust is no Exception, so that would not catch it.
        console.write(traceback.format_exc())
        console.error("This is a fault in sklearn-bop. Please report the lines above.")
        return 3


def _show_warnings_once() -> None:
    seen = set()

    def show(message: Warning | str, *args: object, **kwargs: object) -> None:
        text = one_line(message)
        if text not in seen:
            seen.add(text)
            console.warn(text)

    warnings.simplefilter("always", AuditWarning)
    warnings.showwarning = show
