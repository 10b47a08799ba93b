"""A saved file appears whole or not at all, with the rights of the one that it replaces."""

import errno
import json
import os
import stat
import struct
import sys
from pathlib import Path

import pytest

import fbeta
from fbeta._core.atomic_writes import writing, writing_to

posix = pytest.mark.skipif(os.name != "posix", reason="modes, links and pipes")
as_root = pytest.mark.skipif(os.name != "posix" or os.geteuid() != 0, reason="changes owners")
ACCESS_LIST = "system.posix_acl_access"
RULE = fbeta.tune([0, 1], [0.2, 0.6])
SAVED = json.dumps(RULE.to_dict(), indent=2) + "\n"


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before = os.umask(0o022)
    yield
    os.umask(before)


def write(path):
    RULE.save(path)


def mode(path):
    return stat.S_IMODE(Path(path).stat().st_mode)


def names():
    return sorted(path.name for path in Path().iterdir())


def test_a_document_is_written_in_the_newest_version():
    write("saved.json")
    assert json.loads(Path("saved.json").read_text())["version"] == 3
    assert fbeta.load("saved.json") == RULE


@pytest.mark.parametrize("version", [0, 4, True, "1"])
def test_an_unknown_version_is_refused(version):
    Path("saved.json").write_text(json.dumps(RULE.to_dict() | {"version": version}))
    with pytest.raises(ValueError, match="reads versions 1 to 3"):
        fbeta.load("saved.json")


def test_an_interrupted_write_leaves_nothing():
    def write_half():
        with writing("out.txt") as file:
            file.write(b"half" * 10_000)
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_half()
    assert names() == []


def test_a_disk_that_fills_at_the_last_moment_keeps_the_old_rule(monkeypatch):
    def fail(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    Path("rule.json").write_text("old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match=r"No space left on device: 'rule\.json'"):
        write("rule.json")
    assert (names(), Path("rule.json").read_text()) == (["rule.json"], "old")


def test_short_writes_are_continued():
    taken = bytearray()

    class Slow:
        def write(self, content):
            taken.extend(content[:3])
            return len(content[:3])

        def flush(self):
            pass

    with writing_to(Slow(), "slow") as file:
        file.write(b"0123456789")
    assert taken == b"0123456789"


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a full device")
def test_a_failure_that_a_library_swallows_is_still_raised():
    def write_carelessly():
        with writing("/dev/full") as file:
            try:
                file.write(bytes(1 << 20))
            except OSError:
                return

    with pytest.raises(OSError, match="No space left on device: '/dev/full'"):
        write_carelessly()


@posix
@pytest.mark.parametrize("target", [0o600, 0o640, 0o664, 0o200])
def test_the_scratch_file_is_never_more_open_than_its_target(monkeypatch, target):
    Path("out").touch()
    Path("out").chmod(target)
    seen = []
    create = os.open

    def watched(path, *arguments):
        descriptor = create(path, *arguments)
        seen.append(mode(path))
        return descriptor

    monkeypatch.setattr(os, "open", watched)
    with writing("out"):
        seen += map(mode, Path().glob(".*"))
    assert seen == [target & 0o700, target]
    assert mode("out") == target


@posix
@pytest.mark.parametrize(("umask", "expected"), [(0o022, 0o644), (0o077, 0o600), (0o002, 0o664)])
def test_a_new_file_follows_the_umask(umask, expected):
    os.umask(umask)
    write("out")
    assert mode("out") == expected


@as_root
def test_the_owner_and_the_group_are_kept():
    Path("out").touch(0o640)
    os.chown("out", 1234, 5678)
    write("out")
    status = Path("out").stat()
    assert (status.st_uid, status.st_gid, mode("out")) == (1234, 5678, 0o640)


@as_root
@pytest.mark.parametrize(("before", "after"), [(0o640, 0o600), (0o664, 0o644), (0o604, 0o600)])
def test_a_group_that_cannot_be_kept_passes_no_rights_to_ours(monkeypatch, before, after):
    def refuse(*_):
        raise PermissionError

    Path("out").touch()
    Path("out").chmod(before)
    os.chown("out", -1, 5678)
    monkeypatch.setattr(os, "fchown", refuse)
    write("out")
    assert mode("out") == after


def test_an_access_list_is_kept():
    # The owner and user 1234 may write, and the group may not, though the mode shows the mask.
    entries = [(1, 6, -1), (2, 6, 1234), (4, 0, -1), (16, 6, -1), (32, 0, -1)]
    rights = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    Path("out").touch()
    try:
        os.setxattr("out", ACCESS_LIST, rights)
    except (AttributeError, OSError):
        pytest.skip("no access lists here")
    write("out")
    assert os.getxattr("out", ACCESS_LIST) == rights


@pytest.mark.parametrize(("locked", "message"), [("out", "it is"), (".", "its folder is")])
def test_what_is_read_only_is_refused(monkeypatch, locked, message):
    Path("out").write_text("old")
    # Modes do not stop root.
    monkeypatch.setattr(os, "access", lambda path, _: not Path(path).samefile(locked))
    with pytest.raises(PermissionError, match=f"cannot write out: {message} read-only"):
        write("out")
    assert Path("out").read_text() == "old"


@posix
def test_symbolic_links_are_followed_and_other_hard_links_keep_the_old_file():
    Path("real").write_text("old")
    Path("backup").hardlink_to("real")
    Path("link").symlink_to("real")
    Path("dangling").symlink_to("absent")
    write("link")
    write("dangling")
    assert [Path(name).read_text() for name in ("real", "absent", "backup")] == [
        SAVED,
        SAVED,
        "old",
    ]
    assert Path("link").is_symlink()


@posix
def test_a_loop_of_links_is_refused():
    Path("loop").symlink_to("loop")
    with pytest.raises(OSError, match="symbolic links: 'loop'"):
        write("loop")
    assert Path("loop").is_symlink()


@posix
def test_a_pipe_is_written_to_and_stays():
    os.mkfifo("pipe")
    with os.fdopen(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write("pipe")
        assert reader.read() == SAVED.encode()
    assert Path("pipe").is_fifo()


@posix
@pytest.mark.parametrize("opening", ["ab", "wb"])
@pytest.mark.parametrize("folder", ["/dev/fd", "/proc/self/fd", "/proc/thread-self/fd"])
@pytest.mark.parametrize("linked", [False, True])
def test_a_descriptor_goes_on_from_where_it_is(opening, folder, linked):
    if not Path(folder).exists():
        pytest.skip(f"there is no {folder}")
    with Path("log").open(opening, buffering=0) as log:
        Path("link").symlink_to(f"{folder}/{log.fileno()}")
        log.write(b"before ")
        write("link" if linked else Path("link").readlink())
        log.write(b" after")
    assert Path("log").read_text() == f"before {SAVED} after"


@posix
def test_a_descriptor_for_reading_is_not_written_over():
    Path("input").write_text("old")
    with Path("input").open() as file, pytest.raises(OSError, match="Bad file descriptor"):
        write(f"/dev/fd/{file.fileno()}")
    assert Path("input").read_text() == "old"


@posix
@pytest.mark.parametrize("name", ["a" * 250 + ".json", "a." + "b" * 253])
def test_the_longest_names(name):
    write(name)
    assert json.loads(Path(name).read_text())["threshold"] == 0.4


@pytest.mark.parametrize(
    ("name", "message"),
    [("no/out.txt", "folder does not exist"), ("no/", "folder does not exist"), ("", "a folder")],
)
def test_a_bad_target_is_named(name, message):
    with pytest.raises(OSError, match=message):
        write(name)
    assert names() == []


def test_a_missing_extra_gives_a_one_line_hint(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ImportError, match=r"^matplotlib is needed here.*'plot' extra.*$"):
        fbeta.curve([0, 1], [0.2, 0.6]).plot()
