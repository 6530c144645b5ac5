"""The library, the clients and the table commands need nothing that only Unix has."""

import subprocess
import sys

from tests.support.servers import environment

WITHOUT_UNIX = """
import os, sys
import aiohttp, scipy.optimize, scipy.special, typer  # which know their platform by other means

for name in ("sysconf", "sched_getaffinity", "register_at_fork", "fork", "pread", "getuid"):
    delattr(os, name)
sys.modules |= dict.fromkeys(["uvloop", "fcntl", "resource", "probserve._native"])
import probserve
from probserve.cli import app
"""


def run(code, **keywords):
    command = [sys.executable, "-c", WITHOUT_UNIX + code]
    return subprocess.run(command, env=environment(), text=True, capture_output=True, **keywords)


def test_the_library_and_the_client(server):
    code = f"""
for each in probserve, probserve.Client("{server.base_url}"):
    print(each.fit("poisson", [1, 2, 6]).parameters["lam"])
"""
    ended = run(code)
    assert ended.stdout.split() == ["3.0", "3.0"], ended.stderr


def test_a_table_command():
    ended = run("app(['fit', 'poisson', '-'])", input="sample\n1\n2\n6\n")
    assert "0 converged" in ended.stdout, ended.stderr


def test_the_server_says_what_it_needs():
    ended = run("sys.platform = 'win32'; app(['serve'])")
    assert ended.returncode == 2
    assert "Docker" in ended.stderr
