"""Coverage-guided fuzzing: `python -m tests.fuzz TARGET [libFuzzer's options]`."""

import gc
import importlib.util
import random
import re
import sys
from pathlib import Path
from types import FunctionType

import atheris

name, *options = sys.argv[1:]
if name == "scanner":  # `make fuzz-scanner` builds it
    sanitized = importlib.util.spec_from_file_location("probserve._native", "build/fuzz/_native.so")
    sys.modules[sanitized.name] = importlib.util.module_from_spec(sanitized)
    sanitized.loader.exec_module(sys.modules[sanitized.name])

from tests.fuzz import models  # noqa: E402
from tests.fuzz.targets import TARGETS, WORDS  # noqa: E402

_VALUE = re.compile(rb'-?[\d.e+-]+|"[^"]*"|\[[^][{}]*\]|true|false')


def mutate(data, longest, seed):
    """Most changes to bytes only break the syntax, so most of the time a whole value is changed."""
    chance, values = random.Random(seed), list(_VALUE.finditer(data, 1))
    if name == "model" and chance.random() < 0.9:
        return (data[:1] + models.mutated(data[1:].decode(errors="replace"), chance).encode())[
            :longest
        ]
    if not values or chance.random() < 0.3:
        return atheris.Mutate(data, longest)
    old = chance.choice(values)
    new = chance.choice([chance.choice(values)[0], chance.choice(WORDS).encode()])
    new = chance.choice([new, b"[%s]" % new, b"[%s,%s]" % (old[0], new), b"%s,%s" % (old[0], new)])
    return (data[: old.start()] + new + data[old.end() :])[:longest]


# An editable install's loader bypasses atheris.instrument_imports, which then sees no coverage.
for each in gc.get_objects():
    if type(each) is FunctionType and each.__globals__.get("__name__", "").startswith("probserve"):
        atheris.instrument_func(each)

target, seeds = TARGETS[name]
directory = Path("build/fuzz", name)
corpus, words = directory / "corpus", directory / "words"
corpus.mkdir(parents=True, exist_ok=True)
for number, seed in enumerate(seeds()):
    (corpus / f"seed-{number}").write_bytes(seed)
escaped = ("".join(f"\\x{byte:02x}" for byte in word.encode()) for word in WORDS)
words.write_text("".join(f'"{word}"\n' for word in escaped))

defaults = [
    "-max_total_time=600",
    "-timeout=20",
    "-rss_limit_mb=6000",  # atheris leaks the result of each comparison of arrays
    "-malloc_limit_mb=2048",
    f"-dict={words}",
    f"-artifact_prefix={directory}/",
]
atheris.Setup([sys.argv[0], *defaults, *options, str(corpus)], target, custom_mutator=mutate)
atheris.Fuzz()
