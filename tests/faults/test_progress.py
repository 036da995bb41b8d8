import multiprocessing
import os
import signal
import threading

from streamidx.progress import Bar


def test_a_child_killed_while_it_draws_a_bar_does_not_hang_its_parent(index):
    def die_drawing():
        with Bar.get_lock():
            os.kill(os.getpid(), signal.SIGKILL)

    Bar(disable=True).close()
    child = multiprocessing.get_context("fork").Process(target=die_drawing)
    child.start()
    child.join()
    adding = threading.Thread(target=lambda: index.add_many(["a text"], progress=True), daemon=True)
    adding.start()
    adding.join(30)
    assert (child.exitcode, adding.is_alive(), len(index)) == (-signal.SIGKILL, False, 1)
