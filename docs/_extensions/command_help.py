"""The ``command-help`` directive: a section for each command, from the help that it prints."""

import inspect
import re

import typer.main
from sphinx.util.docutils import SphinxDirective

from fbeta._cli import app as command_line


def lines_of(name, command):
    """The command's help, as reStructuredText."""
    context = command.context_class(command, info_name=name)
    summary, _, examples = inspect.cleandoc(command.help).partition("\b")
    yield from [name, "-" * len(name), "", escaped(summary), "", ".. code-block:: bash", ""]
    yield from (f"   {line.strip()}" for line in examples.strip().splitlines()[1:])
    yield ""
    for parameter in command.params:
        if record := parameter.get_help_record(context):
            flags, meaning = record
            yield from [f"``{flags}``", f"   {escaped(meaning)}", ""]


def escaped(text):
    return re.sub(r"([\\*`|_])", r"\\\1", text)


class CommandHelp(SphinxDirective):
    """Every command, in the order of ``fbeta --help``."""

    def run(self):
        """The sections."""
        commands = typer.main.get_command(command_line).commands
        lines = [line for name in commands for line in lines_of(f"fbeta {name}", commands[name])]
        return self.parse_text_to_nodes("\n".join(lines), allow_section_headings=True)


def setup(app):
    app.add_directive("command-help", CommandHelp)
    return {"parallel_read_safe": True}
