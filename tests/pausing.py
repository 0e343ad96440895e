"""Run jaccal, and stand still at one point until a line, or the end, of standard input.

Usage: pausing.py POINT CALL WORDS... A point is a stage that reports its progress, or a
`module:function`, and the pause comes before its CALL-th call. No test need race the clock.
"""

import itertools
import os
import pkgutil
import select
import signal
import sys

from jaccal.cli.main import main
from jaccal.runtime import progress

point, wanted, calls = sys.argv.pop(1), int(sys.argv.pop(1)), itertools.count(1)


def pause():
    if next(calls) == wanted:
        os.write(1, b"paused\n")
        while not select.select([0], [], [], 0.05)[0]:
            pass  # A plain read would outlast SIGINT, which Polars has set to restart it.


signal.signal(signal.SIGINT, signal.default_int_handler)  # A background shell would ignore it.
if ":" in point:
    home, name = point.split(":")
    real = pkgutil.resolve_name(point)
    sys.dont_write_bytecode = True  # That would call `os.replace` too.
    setattr(sys.modules[home], name, lambda *words, **more: pause() or real(*words, **more))
with progress.listening(lambda stage, *_: stage == point and pause()):
    main()
