from unittest import mock

import jax
import pytest

from universal_vqa.errors import UserError
from universal_vqa.parallel import distributed


@pytest.mark.parametrize("setting", ["auto", "yes", "127.0.0.1:1234,2,2"])
def test_a_job_that_cannot_be_joined_says_what_to_set(monkeypatch, setting):
    no_cluster = mock.Mock(side_effect=ValueError("coordinator_address should be defined."))
    monkeypatch.setattr(jax.distributed, "initialize", no_cluster)
    monkeypatch.setenv("UVQA_DISTRIBUTED", setting)
    with pytest.raises(UserError, match="HOST:PORT,PROCESSES,INDEX"):
        distributed.initialize()
