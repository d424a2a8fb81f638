import re
from pathlib import Path

import pytest

FORBIDDEN = {
    "components": r"intentrec\.pipeline",
    "models": r"intentrec\.(pipeline|components)|tfx|apache_beam",
    "schemas": r"intentrec\.(pipeline|components|models)|tfx|apache_beam|tensorflow\b",
}


@pytest.mark.parametrize("folder", FORBIDDEN)
def test_imports_point_down_only(folder):
    paths = list((Path(__file__).parents[1] / folder).rglob("*.py"))
    pattern = re.compile(rf"^\s*(from|import) ({FORBIDDEN[folder]})", re.MULTILINE)
    assert paths
    assert [path.name for path in paths if pattern.search(path.read_text())] == []
