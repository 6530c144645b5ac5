"""Running the fenced blocks of a page of the manual.

- Every block names its language. `sh`, `python` and `js` blocks are run, in the page's order, in
  one empty directory with `examples/` linked in. Python blocks share their names. A live server
  stands in for http://127.0.0.1:8000.
- A `json`, `text` or `csv` block directly after one of those is what it must print. Spacing is
  free, a number must agree to the digits shown, and `...` stands for anything. Without such a
  block, an HTTP error fails `curl`.
- A block of `probserve serve` commands, perhaps with variables, is started on a free port.
- A block that cannot run here says so in a comment before its fence: `<!-- tested by PATH -->`
  names the file that does the same, and `<!-- not run: REASON -->` is the last resort.
"""

import contextlib
import io
import os
import re
import shlex
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from markdown_it import MarkdownIt

from tests.docs.output import matches
from tests.support.servers import environment, running_server

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
RUN = ("sh", "python", "js")
OUTPUT = ("json", "text", "csv")
SHOWN = ("http", "ini", "toml", "yaml", "cpp", "nginx", "promql", "dockerfile")

_ADDRESS = re.compile(r"(127\.0\.0\.1|localhost):8000")
_MARK = re.compile(r"<!-- (?:tested by (?P<tested_by>\S+)|not run: (?P<not_run>.+)) -->\s*")
_SERVE = re.compile(r"""(\w+=(\S*|"[^"]*"|'[^']*') +)*probserve serve\b[^&|;]*""")


@dataclass(frozen=True)
class Block:
    place: str
    language: str
    code: str
    output: str | None
    tested_by: str | None = None
    not_run: str | None = None


def blocks(page):
    tokens = [None, *MarkdownIt().parse(page.read_text()), None]
    for before, token, after in zip(tokens, tokens[1:], tokens[2:], strict=False):
        if token.type in ("fence", "code_block"):
            mark = before and _MARK.fullmatch(before.content)
            output = after.content if after and after.info in OUTPUT else None
            place = f"{page.name}:{token.map[0] + 1}"
            yield Block(
                place, token.info, token.content, output, **mark.groupdict() if mark else {}
            )


def blocks_to_run(page, tested_by=None):
    """Those with no mark, or those that are marked as tested by the given file."""
    tester = tested_by and Path(tested_by).relative_to(ROOT).as_posix()
    return [
        block
        for block in blocks(page)
        if block.language in RUN and not block.not_run and block.tested_by == tester
    ]


def follow_blocks_tested_by(file, directory, port):
    marked = [block for page in PAGES for block in blocks_to_run(page, file)]
    assert marked
    reader = Reader(directory, port)
    for block in marked:
        reader.follow(block)


class Reader:
    """Someone who follows a page in `directory`, with the service on `port`."""

    def __init__(self, directory, port, path=()):
        self._port = port
        self._names = {"__name__": "__main__"}
        self.tools, self.directory = directory / "tools", directory / "work"
        self._path = os.pathsep.join(map(str, [self.tools, *path, os.environ["PATH"]]))
        self.tools.mkdir()
        self.directory.mkdir()
        (self.directory / "examples").symlink_to(ROOT / "examples")
        for name, arguments in (("python", ""), ("probserve", "-m probserve")):
            script = self.tools / name
            script.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} {arguments} "$@"\n')
            script.chmod(0o755)

    def follow(self, block):
        code = _ADDRESS.sub(f"127.0.0.1:{self._port}", block.code)
        if block.language == "js":
            code = f"node --input-type=module --eval {shlex.quote(code)}"
        try:
            printed = self._python(code) if block.language == "python" else self._shell(code, block)
            assert block.output is None or matches(block.output, printed), f"It printed:\n{printed}"
        except Exception as error:
            error.add_note(f"In the block at {block.place}:\n{block.code}")
            raise

    def _python(self, code):
        with contextlib.chdir(self.directory), contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(code, self._names)
        return printed.getvalue()

    def _shell(self, code, block):
        lines = re.sub(r"(^|\s)#.*|\\\n", "", code).strip().splitlines()
        if all(map(_SERVE.fullmatch, filter(None, lines))):
            for line in filter(None, lines):
                self._serve(line)
            return ""
        strictly = "" if block.output else "fail\n"
        (self.tools / ".curlrc").write_text(f"{strictly}silent\nshow-error\nnoproxy = *\n")
        done = subprocess.run(
            ["bash", "-euo", "pipefail", "-c", code],
            cwd=self.directory,
            env=environment() | {"PATH": self._path, "CURL_HOME": str(self.tools)},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=900,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def _serve(self, line):
        script = f'exec env PATH={shlex.quote(self._path)} {line} --host 127.0.0.1 "$@"'
        with running_server(["bash", "-c", script, "serve"], self.directory) as server:
            assert server.get("/readyz").status_code == 200
