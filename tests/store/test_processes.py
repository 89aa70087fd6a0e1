import os
import subprocess
import sys
from pathlib import Path

import pytest

from epistore.store.processes import Helper, HelperDied

# It has no main guard, and dies while its helper is busy.
SCRIPT = """
import os, threading, time
from epistore.store.processes import Helper
print("ran", flush=True)
helper = Helper()
helper.call(os.getpid)
threading.Timer(0.1, os.kill, (os.getpid(), 9)).start()
helper.call(time.sleep, 100)
"""


def test_a_helper_returns_raises_and_tells_of_its_death():
    helper = Helper(COLOUR="red")
    assert helper.call(os.getenv, "COLOUR") == "red"
    with pytest.raises(ZeroDivisionError):
        helper.call(divmod, 1, 0)
    with pytest.raises(HelperDied, match="3"):
        helper.call(os._exit, 3)
    helper.close()


def test_a_helper_does_not_run_the_script_again_and_ends_with_it():
    Path("script.py").write_text(SCRIPT)
    # The helper shares stderr, so this returns only when both have ended.
    result = subprocess.run([sys.executable, "script.py"], capture_output=True, timeout=60)
    assert (result.returncode, result.stdout, result.stderr) == (-9, b"ran\n", b"")
