import os
import re
import shlex
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from nights import MISCOMPILE, NARROW, SIMPLEST, invoke, stored
from support import faulty, run, wait_for

# Named outright, so that this tests the checkout whether or not it is installed.
ENVIRONMENT = os.environ | {
    "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    "PYTEST_PLUGINS": "difftest.pytest_plugin,xdist.plugin",
}
PYTEST = [sys.executable, "-m", "pytest"]
SERVER = """
from execnet.gateway_base import get_execmodel
from execnet.script import socketserver
socketserver.execmodel = get_execmodel("main_thread_only")
socket = socketserver.bind_and_listen("127.0.0.1:0", socketserver.execmodel)
print(socket.getsockname()[1], flush=True)
socketserver.startserver(socket)
"""


@contextmanager
def host(directory):
    """A socket worker on loopback, with a disk of its own."""
    directory.mkdir()
    argv = [sys.executable, "-c", SERVER]
    environment = ENVIRONMENT | {"HOST": directory.name}
    with subprocess.Popen(argv, cwd=directory, env=environment, stdout=subprocess.PIPE) as server:
        try:
            yield server, f"--tx=socket=127.0.0.1:{int(server.stdout.readline())}"
        finally:
            server.kill()


def test_two_hosts_of_which_one_dies(llc, tmp_path):
    gate, home = tmp_path / "gate", tmp_path / "home"
    stall = (
        f"if os.environ.get('HOST') == 'doomed': open({str(gate)!r}, 'w').write(str(os.getppid()))"
    )
    wait = "while os.environ.get('HOST') == 'doomed' and os.getppid() == parent: time.sleep(0.05)"
    before = f"\n{' ' * 12}".join(["parent = os.getppid()", stall, wait])
    command = ["check", *NARROW, f"--llc={faulty(tmp_path, llc, before=before, after=MISCOMPILE)}"]
    home.mkdir()
    with host(tmp_path / "doomed") as (doomed, a), host(tmp_path / "sound") as (_, b):
        flags = [f"--difftest={shlex.join(command)} --timeout=600", "--difftest-shards=2"]
        argv = [*PYTEST, *flags, "--dist=load", a, b]
        options = {"cwd": home, "env": ENVIRONMENT, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(argv, **options) as session:
            try:
                wait_for(lambda: gate.exists() and gate.read_text())
            finally:
                doomed.kill()
            os.kill(int(gate.read_text()), 9)  # The host takes its shard with it.
            output = session.communicate()[0]
    assert session.returncode == 1, output
    assert re.search(r"\d failed.*, 1 rerun", output), output

    invoke(*command, "--out", tmp_path / "whole")
    merged, whole = stored(home / "difftest-out"), stored(tmp_path / "whole")
    assert (merged["counts"], merged["map"]) == (whole["counts"], whole["map"])
    [finding] = merged["findings"]
    assert Path(finding["repro"]).parent == home / "difftest-out"
    assert SIMPLEST in Path(finding["repro"]).read_text()


def test_a_shard_that_cannot_run_fails_with_the_reason(tmp_path):
    (tmp_path / "test_other.py").write_text("def test(): pass")
    flags = ["--difftest=check --family=ldmatrx", "--difftest-shards=1"]
    process = run(*PYTEST, *flags, cwd=tmp_path, env=ENVIRONMENT)
    assert "the nearest is ldmatrix" in process.stdout
    assert "= 1 failed in " in process.stdout


def test_an_option_that_the_plugin_sets_is_refused(tmp_path):
    process = run(*PYTEST, "--difftest=check --out=x", cwd=tmp_path, env=ENVIRONMENT)
    assert (process.returncode, "use --difftest-out" in process.stderr) == (4, True)


def test_it_loads_nothing_more_unless_it_is_used(tmp_path):
    (tmp_path / "test_other.py").write_text(
        "import sys\n"
        "def test():\n"
        "    ours = [name for name in sys.modules if name.startswith(('difftest', 'msgspec'))]\n"
        "    assert sorted(ours) == ['difftest', 'difftest.pytest_plugin']\n"
    )
    assert "1 passed" in run(*PYTEST, cwd=tmp_path, env=ENVIRONMENT).stdout


@pytest.mark.parametrize("dist", ["load", "loadscope", "worksteal"])
def test_the_shard_of_a_worker_that_dies_is_run_again(dist, llc, tmp_path):
    (tmp_path / "conftest.py").write_text(
        "import os\n"
        "def pytest_runtest_call():\n"
        "    if not os.path.exists('died'):\n"
        "        open('died', 'w')\n"
        "        os._exit(1)\n"
    )
    flags = [f"--difftest={shlex.join(['check', *NARROW, f'--llc={llc}'])}", "--difftest-shards=1"]
    process = run(*PYTEST, *flags, "-n1", f"--dist={dist}", cwd=tmp_path, env=ENVIRONMENT)
    assert (process.returncode, "1 passed, 1 rerun" in process.stdout) == (0, True), process.stdout
