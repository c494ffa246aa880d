"""Run a command, and print its exit status, start, end and peak memory: launcher.py TIME_LIMIT COMMAND...

A process inherits its parent's ru_maxrss across fork and exec, so the parent has to be as small as this one.
"""

import os
import signal
import sys
import time

if __name__ == "__main__":
    start = time.monotonic()
    child = os.posix_spawn(sys.argv[2], sys.argv[2:], os.environ, file_actions=[(os.POSIX_SPAWN_DUP2, 2, 1)])
    signal.signal(signal.SIGALRM, lambda *_: os.kill(child, signal.SIGKILL))
    signal.alarm(int(sys.argv[1]))
    _, status, usage = os.wait4(child, 0)
    end = time.monotonic()
    signal.alarm(0)
    print(os.waitstatus_to_exitcode(status), start, end, usage.ru_maxrss * 1024)
