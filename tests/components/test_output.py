import shutil

import pytest

from intentrec.components.output import OutputFolder


@pytest.fixture
def export(tmp_path):
    (tmp_path / "export/variables").mkdir(parents=True)
    (tmp_path / "export/saved_model.pb").write_text("graph")
    (tmp_path / "export/variables/data").write_text("weights")
    return str(tmp_path / "export")


def test_each_version_is_above_all_others(tmp_path, export):
    folder = OutputFolder(str(tmp_path / "out [1]"))
    assert folder.serving_version() is None
    assert folder.publish(export) == 1
    shutil.copytree(export, folder.version_path(9))
    assert [folder.publish(export), folder.publish(export)] == [10, 11]
    assert (tmp_path / "out [1]/serving/11/variables/data").read_text() == "weights"


def test_a_copy_that_fails_leaves_serving_as_it_was(tmp_path, export, monkeypatch):
    folder = OutputFolder(str(tmp_path / "out"))
    folder.publish(export)

    def disk_full(source, target):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(shutil, "copyfileobj", disk_full)
    with pytest.raises(OSError, match="No space"):
        folder.publish(export)
    assert [path.name for path in (tmp_path / "out/serving").iterdir()] == ["1"]
