"""The tree keeps to what docs/architecture.md says of it."""

import ast
import re
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).parent.parent
PACKAGE = ROOT / "src" / "fbeta"
MODULES = [path for path in PACKAGE.rglob("*.py") if path.stem != "__init__"]


def repeated(names):
    return [name for name, count in Counter(names).items() if count > 1]


def test_only_a_command_shares_its_file_name():
    """It has that of the function which it calls."""
    assert not repeated(path.stem for path in MODULES if path.parent.name != "_cli")


def test_no_two_classes_share_a_name():
    bodies = [ast.parse(path.read_text(encoding="utf-8")).body for path in MODULES]
    classes = [node for body in bodies for node in body if isinstance(node, ast.ClassDef)]
    assert not repeated(node.name.lstrip("_") for node in classes)


def test_the_files_that_the_page_names_exist():
    page = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")
    named = re.findall(r"`((?:_|tests/)[\w/]*(?:/|\.py))`", page)
    assert named
    assert not [name for name in named if not ((PACKAGE / name).exists() or (ROOT / name).exists())]
