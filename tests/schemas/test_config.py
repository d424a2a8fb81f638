import re
from pathlib import Path

import pandas as pd
import pytest
from pydantic import BaseModel

from intentrec.schemas.config import Config, load_config
from intentrec.schemas.errors import InputError
from intentrec.schemas.events import to_millis


def test_overrides_are_yaml_and_win_over_the_file(tmp_path):
    path = tmp_path / "config.yaml"
    path.write_text("logs: events.csv\nseed: 1\nrewards: {view: 1, 4: 2}\nmodel: {width: 32}")
    config = load_config(str(path), ["seed=7", "model.intent=none", "rewards.cart.add=2.5"])
    assert (config.seed, config.model.intent, config.model.width) == (7, "none", 32)
    assert config.rewards == {"view": 1, "4": 2, "cart.add": 2.5}
    assert config.logs == str(tmp_path / "events.csv")


@pytest.mark.parametrize(
    "written",
    [
        "[[2025-01-01, 2025-01-01T12:00:00]]",
        "[{start: '2025-01-01 00:00', end: 2025-01-01T13:00:00+01:00}]",
        "[[1735689600, 1735732800000]]",
    ],
)
def test_a_range_of_time_has_several_spellings(written):
    config = load_config("log.csv", [f"data.exclude={written}"])
    assert [to_millis(time) for time in config.data.exclude[0]] == [1735689600000, 1735732800000]
    assert Config.model_validate_json(config.model_dump_json()) == config


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("model.intnet=raw", "Did you mean model.intent?"),
        ("sed=1", "Did you mean seed?"),
        ("columns.item=sku", "Did you mean columns.item_id?"),
        (
            "model.intent=magic",
            "model.intent: Input should be 'gaussian', 'paper', 'discrete', 'raw' or 'none'",
        ),
        ("rewards.refund=-1.0e+13", "rewards.refund"),
        ("rewards.click=.nan", "rewards.click"),
        ("data.context=[reward]", "reward has a meaning of its own"),
        ("data.exclude=[2025-01-01, 2025-01-02]", "a list of [start, end]"),
        ("data.exclude=[[2025-01-02, 2025-01-01]]", "must end after it starts"),
        ("seed", "KEY=VALUE"),
        ("seed=[", "not valid YAML"),
    ],
)
def test_a_bad_setting_is_named(override, message):
    with pytest.raises(InputError, match=re.escape(message)):
        load_config("log.csv", [override])


@pytest.mark.parametrize(
    ("text", "message"),
    [("a: [", "cannot read"), ("", "must hold"), ("seed: 1", "logs is missing")],
)
def test_a_bad_file_is_named(tmp_path, text, message):
    (tmp_path / "config.yml").write_text(text)
    with pytest.raises(InputError, match=message):
        load_config(str(tmp_path / "config.yml"))


def test_every_setting_is_documented():
    page = (Path(__file__).parents[2] / "docs/settings.md").read_text()
    for section, field in Config.model_fields.items():
        is_section = isinstance(field.default, BaseModel)
        names = (
            [f"{section}.{name}" for name in field.annotation.model_fields]
            if is_section
            else [section]
        )
        assert [name for name in names if f"`{name}" not in page] == []


def test_a_log_can_be_a_path_or_a_dataframe(tmp_path):
    assert Config(logs=tmp_path, items=tmp_path / "a.csv").items == str(tmp_path / "a.csv")
    config = Config(logs=pd.DataFrame({"item_id": [7, "a", None]}))
    copy, path = config.model_copy(update={"seed": 1}), Path(config.logs)
    del config
    assert pd.read_parquet(copy.logs).item_id.fillna("").tolist() == ["7", "a", ""]
    del copy
    assert not path.exists()
