"""Testing every device for `probserve doctor`. Each function returns whether all is well."""

import platform
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.metadata import version

from probserve import environment, machine
from probserve.backends.devices import cpu_backend
from probserve.backends.gpu import installation
from probserve.backends.gpu.compiler import Compiler, in_processes
from probserve.backends.gpu.dispatch.costs import CardLink
from probserve.backends.gpu.dispatch.examples import example_call, self_test, verify
from probserve.backends.gpu.dispatch.state import open_card
from probserve.backends.gpu.installation import summary
from probserve.backends.gpu.kernels import Kernel, all_kernels
from probserve.backends.protocol import Backend, GpuFailure
from probserve.settings import Settings

Say = Callable[[str], None]


def examine(say: Say) -> bool:
    say(f"probserve {version('probserve')}, Python {platform.python_version()}")
    settings = environment.read(Settings)
    return all([_examine_cpu(cpu_backend(settings), say), *_examine_cards(settings, say)])


def _examine_cpu(cpu: Backend, say: Say) -> bool:
    found = cpu.describe()
    say(f"CPU: {found['backend']} backend, isa {found['isa']}, threads {found['threads']}")
    if found["backend"] == "scipy":
        say("  For the native kernels, install a C++ compiler and reinstall probserve.")
    try:
        _test(cpu, say)
    except GpuFailure as failure:
        say(f"  FAILED: {failure}. Reinstall probserve, or set PROBSERVE_ISA=baseline.")
        return False
    return True


def _examine_cards(settings: Settings, say: Say) -> Iterator[bool]:
    """Yields whether each card works. Having no GPU is not a failure."""
    try:
        installation.check_installed()
        count = installation.count_cards(installation.import_cupy())
    except GpuFailure as absence:
        say(f"GPU: none. {absence}.")
        return
    for index in range(count):
        try:
            gpu = open_card(settings, index)
            card, toolchain = gpu.card, gpu.card.compiler.toolchain
            compiler = f"{toolchain.name} {toolchain.version}"
            say(f"GPU {index}: {card.name}, {card.architecture}, {compiler}")
            _test(gpu, say)
            link = CardLink.measure(gpu)
        except Exception as error:
            say(f"GPU {index} FAILED: {summary(error)}.")
            yield False
        else:
            speed, delay = 1e-9 / link.seconds_a_byte, 1e3 * link.seconds_a_call
            say(f"  A call takes {delay:.2f} ms, and moves host arrays at {speed:.1f} GB/s.")
            yield True


def _test(backend: Backend, say: Say) -> None:
    self_test(backend)
    # Each formula's last kernel is the one with gradients, if it has any.
    kernels = [k for k in all_kernels() if k.dtype == "float32" and k.formula]
    chosen = {k.formula: k for k in kernels if k.mode == "log" or not k.is_density}
    calls = list(map(example_call, chosen.values()))
    with ThreadPoolExecutor(machine.usable_cpus()) as pool:  # the time goes in compiling
        list(pool.map(lambda call: verify(backend, call), calls))
    say(f"  {len(calls)} formulas and their gradients agree with SciPy.")


def compile_all(architecture: str, say: Say, complain: Say) -> bool:
    compiler, outcomes = Compiler(architecture), []
    for has_compiled, line in in_processes(partial(_compiled, compiler), all_kernels()):
        (say if has_compiled else complain)(line)
        outcomes.append(has_compiled)
    failures = "" if all(outcomes) else f", and {outcomes.count(False)} FAILED"
    say(f"{sum(outcomes)} kernels compiled{failures}")
    return all(outcomes)


def _compiled(compiler: Compiler, kernel: Kernel) -> tuple[bool, str]:
    try:
        _, registers, spilled = compiler.report(kernel)
    except GpuFailure as failure:
        return False, str(failure)
    return True, f"{kernel.name}: {registers} registers, {spilled} bytes spilled"
