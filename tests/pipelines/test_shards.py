import pytest

from deploy.errors import ConfigError
from deploy.pipelines.batch.shards import Shards


def test_lines_fill_numbered_files_and_never_mix_with_another_run(tmp_path):
    shards = Shards(tmp_path, lines_per_shard=2)
    for line in "abc":
        shards.add(line)
    shards.flush()
    shards.flush()
    written = {path.name: path.read_text() for path in tmp_path.iterdir()}
    assert written == {"part-000000.jsonl": "a\nb\n", "part-000001.jsonl": "c\n"}
    with pytest.raises(ConfigError, match="another run's shards"):
        Shards(tmp_path)
