"""From text in any encoding to UTF-8, which is all that the parsers read."""

import codecs
import os
from functools import partial
from itertools import islice

from fbeta._files import limits
from fbeta._files.feedback import note
from fbeta._files.formats.source import CHUNK_BYTES, Source

_BOMS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)
# Short files give too little evidence to tell one legacy code page from another.
_DETECTED_ENCODINGS = (
    *("utf-8", "utf-8-sig", "cp1252"),
    *("utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"),
)


def has_bom(source: Source) -> bool:
    """Whether the file begins with a byte-order mark."""
    return source.head(4).startswith(_BOMS)


def check_encoding(encoding: str) -> None:
    """Refuse a name that is no text encoding's."""
    try:
        "\n".encode(encoding)
    except (LookupError, ValueError):
        raise ValueError(f"--encoding {encoding} is unknown; try utf-8 or latin-1") from None


def as_utf8(source: Source, encoding: str | None) -> Source:
    """The same text in UTF-8 without a BOM, its lines ending in LF or CRLF."""
    if encoding and _rules_out(source, encoding):
        note(f"{source.name}: its first bytes settle its encoding, so --encoding is not used")
        encoding = None
    if encoding:
        source = _recode(source, encoding)
    elif not _is_plain_utf8(source):
        source = _recode(source, _detect_encoding(source))
    if _has_zero_bytes(source):
        raise _not_text(source)
    source = _with_line_feeds(source)
    _check_line_length(source)
    return source


def first_lines(source: Source, count: int) -> list[str]:
    """The first lines of UTF-8 text, with their ends."""
    with source.path.open(encoding="utf-8", newline="") as file:
        return list(islice(file, count)) or [""]


def _rules_out(source: Source, encoding: str) -> bool:
    """One flag serves all the files of a command, and some cannot be what it was meant for."""
    needs_zero_bytes = b"\0" in "\n".encode(encoding)
    return has_bom(source) or (needs_zero_bytes and not _has_zero_bytes(source))


def _has_zero_bytes(source: Source) -> bool:
    return b"\0" in source.head(4096)


def _is_plain_utf8(source: Source) -> bool:
    """Whether the file can be parsed where it lies, as nearly all can."""
    if has_bom(source) or _has_zero_bytes(source):
        return False
    if all(chunk.isascii() for chunk in source.chunks()):
        return True
    try:
        for _ in codecs.iterdecode(source.chunks(), "utf-8"):
            pass
    except UnicodeDecodeError:
        return False
    return True


def _detect_encoding(source: Source) -> str:
    import chardet

    # Plain ASCII is no evidence, and a long file may begin with a great deal of it.
    telling = (chunk for chunk in source.chunks() if not chunk.isascii() or b"\0" in chunk)
    encoding = chardet.detect(
        b"".join(islice(telling, 2)),
        max_bytes=CHUNK_BYTES,
        include_encodings=_DETECTED_ENCODINGS,
        compat_names=False,
    )["encoding"]
    if encoding is None:
        raise _not_text(source)
    if not has_bom(source):
        shown = encoding.replace("cp", "Windows-").replace("utf", "UTF")
        note(f"{source.name}: not UTF-8, so read as {shown} (--encoding names another)")
    return encoding


def _not_text(source: Source) -> ValueError:
    return ValueError(
        f"{source.name} is not in a format that fbeta reads; "
        "if it is text, name its encoding with --encoding, such as utf-16-le or latin-1"
    )


def _recode(source: Source, encoding: str) -> Source:
    try:
        with source.path.open(encoding=encoding, newline="") as file:
            texts = iter(partial(file.read, CHUNK_BYTES), "")
            return Source.spool(source.name, map(str.encode, texts))
    except UnicodeError:
        remedy = "name its encoding with --encoding"
        if has_bom(source):
            remedy = "its byte-order mark says that it is, so export it again"
        raise ValueError(f"{source.name} is not valid {encoding} text; {remedy}") from None


def _with_line_feeds(source: Source) -> Source:
    """Without the CR of old Macs, or the CR CR LF that a program's CR LF becomes on Windows."""
    head = source.head(CHUNK_BYTES)
    first_line, line_feed, _ = head.partition(b"\n")
    if b"\r" in head and not line_feed:
        replacement = b"\n"
    elif first_line.endswith(b"\r\r"):
        replacement = b""
    else:
        return source
    return Source.spool(source.name, (c.replace(b"\r", replacement) for c in source.chunks()))


def _check_line_length(source: Source) -> None:
    """To within a chunk: a line that long cannot hide between the places that are probed."""
    with source.path.open("rb") as file:
        while line := file.readline(limits.LINE_BYTES + 1):
            limits.check_limit(source.name, len(line), limits.LINE_BYTES, "bytes in a line")
            file.seek(CHUNK_BYTES, os.SEEK_CUR)
