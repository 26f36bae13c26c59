"""Safe writing of files: a failure leaves the earlier file whole, and a success keeps its permissions."""

import errno
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TextIO

from regsel_formula.errors import DataError


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[TextIO]:
    """A UTF-8 stream that takes the place of `path`, or of what it links to, once the block has ended well."""
    target = Path(os.path.realpath(path))
    draft = target.parent / f".{uuid.uuid4().hex}.part"
    try:
        is_device = os.path.exists(path) and not os.path.isfile(path)
        if is_device or os.path.abspath(path).startswith(("/dev/stdout", "/dev/stderr", "/dev/fd/")):
            with open(path, "a", encoding="utf-8", newline="") as stream:  # written to, never replaced
                yield stream
            return
        if (exists := os.path.lexists(target) and target.stat()) and not os.access(target, os.W_OK):
            raise PermissionError(errno.EACCES, "it is read-only")  # renaming would ask only the folder
        try:
            opener = partial(os.open, mode=0o600 if exists else 0o666)
            with open(draft, "x", encoding="utf-8", newline="", opener=opener) as stream:
                yield stream
            if target.exists():
                _copy_permissions(target, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise DataError(
            f"Cannot write {os.fspath(path)}: {error.strerror}. "
            "Name a file that you may change, in a folder that you can write to and that has room."
        ) from error


def _copy_permissions(earlier: Path, draft: Path) -> None:
    """Only root can give a file to another owner, and only a member to a group."""
    old, new = earlier.stat(), draft.stat()
    if (old.st_uid, old.st_gid) != (new.st_uid, new.st_gid):
        with suppress(OSError):
            os.chown(draft, -1, old.st_gid)
            os.chown(draft, old.st_uid, -1)
    with suppress(PermissionError):  # some shared and removable disks have one mode for all files
        if draft.stat().st_gid == old.st_gid:
            shutil.copystat(earlier, draft)  # unlike chmod, it copies Linux's access control lists
            os.utime(draft)
        else:  # the new group gets no more than everyone had
            draft.chmod(old.st_mode & (0o707 | (old.st_mode & 0o7) << 3))
