import os
import stat

import pytest

from fbeta._core.extras import require
from fbeta._core.storage import replacing


def test_an_interrupted_write_leaves_nothing(tmp_path):
    def write_half():
        with replacing(tmp_path / "out.txt") as scratch:
            scratch.write_text("half")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_half()
    assert list(tmp_path.iterdir()) == []


@pytest.mark.skipif(os.name != "posix", reason="modes, links and pipes")
def test_modes_links_and_pipes_survive(tmp_path):
    (tmp_path / "real").touch(0o600)
    (tmp_path / "link").symlink_to("real")
    with replacing(tmp_path / "link") as scratch:
        scratch.write_text("new")
    assert (tmp_path / "real").read_text() == "new"
    assert stat.S_IMODE((tmp_path / "real").stat().st_mode) == 0o600
    os.mkfifo(tmp_path / "pipe")
    with replacing(tmp_path / "pipe") as scratch:
        assert scratch.is_fifo()


@pytest.mark.parametrize(("name", "message"), [("no/out.txt", "no folder"), ("", "is a folder")])
def test_a_bad_target_is_named(tmp_path, name, message):
    with pytest.raises(OSError, match=message), replacing(tmp_path / name):
        pass


def test_a_missing_extra_gives_a_one_line_hint():
    with pytest.raises(ImportError, match=r"^absent is needed here.*'plot' extra.*$"):
        require("absent.module", "plot")
