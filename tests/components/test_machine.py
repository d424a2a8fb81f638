"""What a step makes of its container's memory limit and GPUs."""

import psutil
import pytest

from intentrec.components.runtime.machine import usable_memory
from intentrec.components.training import gpus
from intentrec.schemas.config import Config

V1_NO_LIMIT = 9223372036854771712


@pytest.mark.parametrize(
    ("groups", "limits", "expected"),
    [
        ("0::/", {"memory.max": 5000}, 5000),
        ("0::/pod/own", {"pod/own/memory.max": "max", "pod/memory.max": 6000}, 6000),
        ("0::/", {"memory.max": "max"}, None),
        ("2:cpu:/\n1:memory:/docker/own", {"memory/memory.limit_in_bytes": 7000}, 7000),
        ("1:memory:/", {"memory/memory.limit_in_bytes": V1_NO_LIMIT}, None),
        (None, {}, None),
    ],
)
def test_memory_is_the_lowest_limit_of_any_group_above(tmp_path, groups, limits, expected):
    texts = {f"sys/fs/cgroup/{name}": limit for name, limit in limits.items()}
    for name, text in (texts | ({"proc/self/cgroup": groups} if groups else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert usable_memory(tmp_path) == (expected or psutil.virtual_memory().total)


def test_a_gpu_that_is_attached_but_unusable_is_named_unless_hidden(tmp_path, monkeypatch):
    config, found = Config(logs=""), []
    monkeypatch.setattr(gpus, "_DEVICES", tmp_path)
    monkeypatch.setattr(gpus.tf.config, "list_physical_devices", lambda kind: found)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    assert not gpus.unused_gpu(config, "Trainer")
    (tmp_path / "nvidia0").touch()
    assert "ran on the CPU" in gpus.unused_gpu(config, "Trainer")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert not gpus.unused_gpu(config, "Trainer")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    found.append("GPU:0")
    assert not gpus.unused_gpu(config, "Trainer")
