import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from streamidx.deadlines import CancelledError, Token, cancellable, check
from streamidx.threads import map_on_threads


def test_a_token_binds_only_its_own_thread_and_block():
    with cancellable(Token(0)), ThreadPoolExecutor(1) as other:
        other.submit(check).result()
        with cancellable(Token(60)):
            check()
        with pytest.raises(CancelledError, match="deadline of 0 seconds"):
            check()
    check()


@pytest.mark.parametrize("threads", [1, 3])
def test_no_job_begins_after_a_cancellation_and_running_ones_see_it(threads):
    token, together, saw = Token(), threading.Barrier(threads), []

    def job(worker, number):
        together.wait(60)
        token.cancel()
        with pytest.raises(CancelledError):
            check()
        saw.append(worker)

    with cancellable(token), pytest.raises(CancelledError, match="cancelled"):
        map_on_threads(job, 100, threads)
    assert sorted(saw) == list(range(threads))
