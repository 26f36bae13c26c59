import os
import stat
import struct
from pathlib import Path

import pytest

import regsel_formula as rs
from regsel_formula.files import replacing

pytestmark = pytest.mark.skipif(os.name == "nt", reason="POSIX permissions")
as_root = pytest.mark.skipif(os.name == "nt" or os.geteuid() != 0, reason="only root can give a file away")


@pytest.fixture
def path(tmp_path):
    umask = os.umask(0o022)
    (tmp_path / "model.json").write_text("old")
    yield tmp_path / "model.json"
    os.umask(umask)


def write(path):
    with replacing(path) as stream:
        stream.write("new")


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize("permissions", [0o600, 0o640, 0o666, 0o755])
def test_saving_keeps_the_permissions_and_sets_the_date(path, cement, permissions):
    path.chmod(permissions)
    os.utime(path, (0, 0))

    rs.fit("y ~ x1", cement).save(path)

    assert (mode(path), rs.load(path).terms) == (permissions, ["x1"])
    assert path.stat().st_mtime > 0


def test_a_new_file_follows_the_umask(path):
    write(path.with_name("new"))

    assert mode(path.with_name("new")) == 0o644


def test_the_draft_of_a_private_file_is_private(path):
    path.chmod(0o600)

    with replacing(path):
        assert [mode(file) for file in path.parent.iterdir()] == [0o600, 0o600]


def test_a_link_stays_a_link_to_a_private_file(path):
    path.chmod(0o600)
    (link := path.with_name("link")).symlink_to(path.name)

    write(link)

    assert (link.readlink(), path.read_text(), mode(path)) == (Path(path.name), "new", 0o600)


def test_a_link_to_itself_is_refused(path):
    (link := path.with_name("link")).symlink_to("link")

    with pytest.raises(rs.DataError, match="symbolic links"):
        write(link)


def test_a_read_only_file_is_refused(path, monkeypatch):
    path.chmod(0o444)
    if os.geteuid() == 0:  # who may write to anything
        monkeypatch.setattr(os, "access", lambda *_: False)

    with pytest.raises(rs.DataError, match="read-only"):
        write(path)
    assert path.read_text() == "old"


@as_root
def test_the_owner_and_the_group_are_kept(path):
    os.chown(path, 1234, 5678)

    write(path)

    assert (path.stat().st_uid, path.stat().st_gid) == (1234, 5678)


@as_root
def test_a_group_that_cannot_be_kept_does_not_pass_on_its_rights(path, monkeypatch):
    def forbidden(*_):
        raise PermissionError

    os.chown(path, -1, 5678)
    path.chmod(0o664)
    monkeypatch.setattr(os, "chown", forbidden)

    write(path)

    assert mode(path) == 0o644


def test_an_access_control_list_is_kept(path):
    # Linux's encoding of: the owner and user 1234 may read and write, the group and others may not.
    entries = [(1, 6, -1), (2, 6, 1234), (4, 0, -1), (16, 6, -1), (32, 0, -1)]
    acl = struct.pack("<i", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    try:
        os.setxattr(path, "system.posix_acl_access", acl)
    except AttributeError, OSError:
        pytest.skip("this disk has no such lists")

    write(path)

    assert os.getxattr(path, "system.posix_acl_access") == acl


def test_a_redirected_stream_is_added_to(path):
    with path.open("a") as stream:
        write(f"/dev/fd/{stream.fileno()}")

    assert path.read_text() == "oldnew"
