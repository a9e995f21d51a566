import errno
import os

import numpy as np
import pytest

from bayesgp.storage.container import Contents, read, write

CONTENTS = Contents({}, {}, {"y": np.arange(3.0)})


@pytest.mark.parametrize("name", ["fit.nc", "link.nc"])
def test_a_write_protected_file_is_kept(tmp_path, name):
    (tmp_path / "fit.nc").write_text("old")
    (tmp_path / "fit.nc").chmod(0o444)
    (tmp_path / "link.nc").symlink_to("fit.nc")
    with pytest.raises(PermissionError, match=f"{name}: it is write-protected"):
        write(CONTENTS, tmp_path / name)
    assert (tmp_path / "fit.nc").read_text() == "old"
    (tmp_path / "fit.nc").chmod(0o644)
    write(CONTENTS, tmp_path / name)
    assert read(tmp_path / "fit.nc").arrays["y"].tolist() == [0, 1, 2]


def test_an_error_names_the_users_file(tmp_path, monkeypatch):
    def refuse(source, target):
        raise OSError(errno.EACCES, "Permission denied", str(source), None, str(target))

    monkeypatch.setattr(os, "replace", refuse)
    with pytest.raises(PermissionError, match=r"fit\.nc") as caught:
        write(CONTENTS, tmp_path / "fit.nc")
    assert ".tmp" not in str(caught.value)
    assert not list(tmp_path.iterdir())
