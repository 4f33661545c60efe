"""Launches from many kinds of frame. Only the line marked `negative` makes a NaN."""

import sys
import threading
from pathlib import Path

sys.path.insert(0, str(Path(__file__).with_name("site-packages")))
import framework  # noqa: E402


def größe(depth):
    if depth:
        return größe(depth - 1)
    framework.root(-1)  # Here: negative


def generate():
    for _ in range(3):
        yield framework.root(1)  # Here: generator


def in_thread():
    framework.root(1)  # Here: thread


framework.root(1)  # Here: top
sorted([0], key=lambda _: größe(60))  # Here: outer
list(generate())
thread = threading.Thread(target=in_thread)
thread.start()
thread.join()

# Each code object is freed, and the next takes its address.
for number in range(20):
    exec(compile("framework.root(1)", f"/cells/é{number}.py", "exec"))
