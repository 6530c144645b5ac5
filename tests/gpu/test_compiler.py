"""The cache of compiled kernels, and the list of them."""

import itertools

import pytest

from probserve.backends.gpu.compiler import Compiler
from probserve.backends.gpu.dispatch.examples import example_call, verify
from probserve.backends.gpu.kernels import FORMULAS, SUM, Kernel, all_kernels, headers, kernel_of
from probserve.backends.native import NativeBackend
from probserve.families import OPERATIONS


@pytest.fixture
def compiles(monkeypatch):
    """The kernels that were compiled, each to bytes of its own."""
    done = []

    def compile_quickly(self, kernel):
        done.append(kernel)
        return f"cubin {len(done)}".encode(), ""

    monkeypatch.setattr(Compiler, "_compile", compile_quickly)
    return done


def test_another_process_finds_the_kernel(shim, tmp_path, compiles):
    assert len({Compiler("sm_90", tmp_path / "new").code(SUM) for _ in range(2)}) == 1
    assert compiles == [SUM]


def test_the_key_covers_whatever_changes_the_code(shim, tmp_path, compiles, monkeypatch):
    def cubin(architecture="sm_90", kernel=SUM):
        return Compiler(architecture, tmp_path).code(kernel)

    cubins = [cubin(), cubin("sm_75"), cubin(kernel=Kernel("check", "float32"))]
    monkeypatch.setitem(headers(), "math/log.h", b"// edited")
    cubins.append(cubin())
    monkeypatch.setattr(shim.cuda.nvrtc, "getVersion", lambda: (13, 1))
    cubins.append(cubin())
    assert len(set(cubins)) == len(compiles) == 5


def test_a_damaged_file_is_replaced(shim, tmp_path, compiles):
    cached = Compiler("sm_90", tmp_path)
    cached.code(SUM)
    (file,) = tmp_path.iterdir()
    file.write_bytes(file.read_bytes()[:-1])
    assert cached.code(SUM) == cached.code(SUM) == b"cubin 2"


def test_a_cache_that_cannot_be_written_is_no_error(shim, tmp_path, compiles):
    (tmp_path / "file").touch()
    assert Compiler("sm_90", tmp_path / "file" / "cache").code(SUM) == b"cubin 1"


def test_every_operation_has_its_kernels():
    kernels = list(all_kernels())
    assert (
        len({kernel.name for kernel in kernels}) == len({k.source for k in kernels}) == len(kernels)
    )
    listed = {(kernel.formula, kernel.dtype, kernel.with_gradients) for kernel in kernels}
    for each in OPERATIONS.values():
        assert {
            (f.name, dtype, bool(each.weight)) for f in each.formulas for dtype in each.dtypes
        } <= listed


@pytest.mark.parametrize("name", ["uniform", "exposed_poisson", "dirichlet", "mod"])
def test_a_kernels_example_is_a_call_of_that_kernel(name):
    """Or `auto` would test and time one kernel, and then wait for another to compile."""
    count = len(FORMULAS[name].inputs)
    forms = [("plain", "e", "nes")]
    if name != "mod":
        forms += [("log", "e", "nes"), ("likelihood", "s", "ns")]
    for mode, of_value, uses in forms:
        for of_inputs in itertools.product(uses, repeat=count):
            if mode != "likelihood" or of_inputs[0] == "n":
                kernel = Kernel.of(name, "float32", mode, of_value + "".join(of_inputs))
                assert kernel_of(example_call(kernel)) == kernel
                verify(NativeBackend(1), example_call(kernel))


def test_each_heavy_kernel_passes_the_test_that_auto_would_give_it():
    for kernel in all_kernels():
        if kernel.formula and FORMULAS[kernel.formula].is_heavy:
            assert kernel_of(example_call(kernel)) == kernel
            verify(NativeBackend(1), example_call(kernel))
