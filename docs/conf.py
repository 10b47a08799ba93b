"""Sphinx's settings for the manual. Build it with ``make docs``."""

import dataclasses
import functools
import inspect
import sys
from pathlib import Path

from sphinx.util.inspect import stringify_signature

import fbeta

sys.path.insert(0, str(Path(__file__).parent / "_extensions"))

project = "fbeta"
release = fbeta.__version__
extensions = [
    "command_help",
    "mathml",
    "myst_parser",
    "numpydoc",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx_copybutton",
]
templates_path = ["_templates"]
exclude_patterns = ["_templates"]

myst_enable_extensions = ["dollarmath"]
myst_fence_as_directive = ["math"]
myst_heading_anchors = 3
smartquotes = False  # It would turn the dashes of a flag into one.

default_role = "py:obj"  # In a docstring, a public name between backticks is a link.
autodoc_typehints = "none"  # The docstrings give the types, in a user's words.
autodoc_mock_imports = ["torch"]
numpydoc_show_class_members = False
python_maximum_signature_line_length = 88
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = "fbeta"
html_math_renderer = "mathml"
html_static_path = ["_static"]
html_css_files = ["manual.css"]
html_show_copyright = False
html_copy_source = False

copybutton_prompt_text = r">>> |\.\.\. |\$ "
copybutton_prompt_is_regexp = True
copybutton_line_continuation_character = "\\"


def users_signature(app, kind, name, value, options, signature, returns):
    """What a user passes to a class, where autodoc would show something else."""
    if kind != "class":
        return None
    if dataclasses.is_dataclass(value):  # A result, which only our functions construct.
        return "", None
    if name.startswith("fbeta.torch"):  # The mock of torch takes anything.
        own = inspect.signature(functools.partial(value.__init__, None))
        return stringify_signature(own, show_annotation=False), None
    return None


def setup(app):
    app.connect("autodoc-process-signature", users_signature)
