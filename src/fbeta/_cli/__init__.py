"""The `fbeta` command.

Each subcommand has a module, in which it reads its files through `fbeta._io.inputs`, calls the
public function, and returns a `Summary` for `runner` to print. It imports the file layer only when
it runs, so that help is instant. A parameter whose type is a dataclass of `flags`, such as
`FileFlags`, stands for that whole group of flags.
"""

import atexit
import gc
import os
import sys
from typing import Annotated

import typer

from fbeta import __version__
from fbeta._cli import apply, calibrate, decide, evaluate, process, sample, sample_size, score, tune
from fbeta._cli.runner import StrictCommand, as_command, clean_exit

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"fbeta {__version__}")
        raise typer.Exit


@app.callback()
def _fbeta(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version and exit.")
    ] = False,
) -> None:
    """Exact thresholds and exact decisions for F1, F-beta, Dice and Jaccard.

    Files may be CSV, TSV, Parquet, JSON Lines, xlsx, npy, npz or label:score lines, also gzipped;
    "-" is standard input or output. A folder of cases may hold npy, npz, NIfTI, PNG, TIFF, GIF,
    BMP or JPEG files.

    \b
    Example:
      fbeta tune validation.csv -o rule.json
      fbeta apply rule.json new.csv -o decided.csv
    """


for _command in (
    tune.tune,
    apply.apply,
    decide.decide,
    calibrate.calibrate,
    score.score,
    evaluate.evaluate,
    sample.sample,
    sample_size.sample_size,
):
    app.command(cls=StrictCommand)(as_command(_command))


def main() -> None:
    """Run the command line."""
    # Most objects here come from imports and never die, so looking for garbage is wasted time.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    sys.setswitchinterval(0.0002)  # Reading must not wait for the thread that imports beside it.
    process.stand_in_for_closed_streams()
    process.end_cleanly_on_signals()
    process.gather_temporary_files()
    try:
        with clean_exit():  # Help and the version are written outside any command.
            if sys.stdout is None:
                raise OSError(f"standard output is closed; to discard it, send it to {os.devnull}")
            # Commands expand a glob themselves, and other arguments are the user's text.
            app(prog_name="fbeta", windows_expand_args=False)
    finally:
        process.drop_unwritable_output()
