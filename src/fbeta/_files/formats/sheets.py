"""What a workbook's XML says that fastexcel does not pass on.

fastexcel reads an error such as #N/A as an empty cell and every number as a float. It also sets
memory aside for the whole rectangle that a sheet's cells span, however few they are.
"""

import posixpath
import re
import zipfile
from dataclasses import dataclass, field
from functools import lru_cache
from string import digits
from xml.etree import ElementTree
from xml.parsers import expat

_FEW_STRINGS = 1_000_000
_LONG_INTEGER = re.compile(r"-?[0-9]{16,}")

Cell = tuple[int, int]  # The row and the column, from 0.


@dataclass(frozen=True)
class Worksheet:
    """A sheet of cells, as opposed to one that holds a chart. `part` is its file in the archive."""

    name: str
    part: str
    visible: bool


@dataclass
class Survey:
    """Where a sheet's values lie, and those that fastexcel would lose."""

    filled_cells: int = 0
    filled_rows: set[int] = field(default_factory=set)
    filled_columns: set[int] = field(default_factory=set)
    errors: dict[Cell, str] = field(default_factory=dict)
    rounded_integers: dict[Cell, str] = field(default_factory=dict)
    unsaved_formulas: list[Cell] = field(default_factory=list)


def worksheets(archive: zipfile.ZipFile) -> list[Worksheet]:
    """The workbook's worksheets, in order."""
    relationships = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    parts = {
        link.attrib["Id"]: posixpath.join("/xl", link.attrib["Target"])
        for link in relationships
        if link.attrib["Type"].endswith("/worksheet")
    }
    # Names within the archive are not case-sensitive.
    members = {f"/{member}".lower(): member for member in archive.namelist()}
    sheets = []
    for sheet in ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind("*/{*}sheet"):
        attributes = {key.rpartition("}")[2]: value for key, value in sheet.attrib.items()}
        if part := parts.get(attributes["id"]):
            member = members[posixpath.normpath(part).lower()]
            visible = attributes.get("state", "visible") == "visible"
            sheets.append(Worksheet(attributes["name"], member, visible))
    return sheets


def check_shared_strings(archive: zipfile.ZipFile) -> None:
    """Refuse a false count of strings, for all of which fastexcel would set memory aside."""
    for member in archive.infolist():
        if member.filename.lower().endswith("sharedstrings.xml") and member.file_size:
            with archive.open(member) as file:
                _, root = next(ElementTree.iterparse(file, ["start"]))
            declared = root.get("uniqueCount", "")
            if declared.isdecimal() and int(declared) > max(member.file_size, _FEW_STRINGS):
                raise ValueError(f"it declares {int(declared):,} strings, more than it can hold")


def survey(archive: zipfile.ZipFile, sheet: Worksheet) -> Survey:
    """One pass over a sheet's XML."""
    surveyor = _Surveyor()
    parser = expat.ParserCreate()
    parser.buffer_text = True
    parser.StartElementHandler = surveyor.start
    parser.CharacterDataHandler = surveyor.text
    with archive.open(sheet.part) as file:
        parser.ParseFile(file)
    surveyor.finish_cell()
    return surveyor.found


class _Surveyor:
    """Follows the elements of a sheet. A row or a cell with no address follows the last one."""

    def __init__(self) -> None:
        self.found = Survey()
        self._row = -1
        self._column = -1
        self._tag = ""
        self._type = ""
        self._value = ""
        self._has_formula = False

    def start(self, name: str, attributes: dict[str, str]) -> None:
        self._tag = name.rpartition(":")[2]
        if self._tag == "c":
            self.finish_cell()
            self._type = attributes.get("t", "n")
            self._column += 1
            if address := attributes.get("r"):
                letters = address.rstrip(digits)
                self._column = _column_index(letters)
                self._row = int(address[len(letters) :]) - 1
        elif self._tag == "row":
            self.finish_cell()
            self._row = int(attributes.get("r", self._row + 2)) - 1
            self._column = -1
        elif self._tag == "f":
            self._has_formula = True
        elif self._tag == "is" or (self._tag == "v" and self._type == "str"):
            self._count_cell()  # Even empty text takes a place.

    def text(self, text: str) -> None:
        if self._tag == "v":
            self._value += text

    def finish_cell(self) -> None:
        value = self._value.strip()
        cell = (self._row, self._column)
        if value and self._type != "str":
            self._count_cell()
        if self._type == "e":
            self.found.errors[cell] = value
        elif self._type == "n" and _LONG_INTEGER.fullmatch(value) and int(value) != float(value):
            self.found.rounded_integers[cell] = value
        elif self._type == "n" and self._has_formula and not value:
            self.found.unsaved_formulas.append(cell)
        self._type = ""
        self._value = ""
        self._has_formula = False

    def _count_cell(self) -> None:
        self.found.filled_cells += 1
        self.found.filled_rows.add(self._row)
        self.found.filled_columns.add(self._column)


@lru_cache(maxsize=1 << 14)
def _column_index(letters: str) -> int:
    number = 0
    for letter in letters.upper():
        number = 26 * number + ord(letter) - ord("A") + 1
    return number - 1
