import contextlib
import subprocess

import pytest
import redis

from tests.support import eventually, free_port, need_program


@pytest.fixture
def redis_url(tmp_path):
    program, port = need_program("redis-server"), free_port()
    options = ["--bind", "127.0.0.1", "--port", str(port), "--dir", tmp_path, "--appendonly", "yes"]
    with subprocess.Popen([program, *options], stdout=subprocess.DEVNULL) as server:

        def answers():
            with contextlib.suppress(redis.ConnectionError):
                return redis.Redis("127.0.0.1", port).ping()

        try:
            eventually(answers)
            yield f"redis://127.0.0.1:{port}"
        finally:
            server.terminate()
