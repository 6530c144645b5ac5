"""The cache of compiled kernels, and the list of them."""

import pytest

from probserve.backends.gpu import compiler
from probserve.backends.gpu.compiler import Compiled, Compiler
from probserve.backends.gpu.kernels import SUM, Kernel, all_kernels, headers
from probserve.families import OPERATIONS


@pytest.fixture
def compiles(monkeypatch):
    """The kernels that were compiled, each to bytes of its own."""
    done = []

    def compile_quickly(self, kernel):
        done.append(kernel)
        return Compiled(f"cubin {len(done)}".encode(), "")

    monkeypatch.setattr(Compiler, "compile", compile_quickly)
    return done


def test_another_process_finds_the_kernel(shim, tmp_path, compiles):
    assert len({Compiler(shim, "sm_90", tmp_path / "new").cubin(SUM) for _ in range(2)}) == 1
    assert compiles == [SUM]


def test_the_key_covers_whatever_changes_the_code(shim, tmp_path, compiles, monkeypatch):
    def cubin(architecture="sm_90", kernel=SUM):
        return Compiler(shim, architecture, tmp_path).cubin(kernel)

    cubins = [cubin(), cubin("sm_75"), cubin(kernel=Kernel("check", "int8"))]
    monkeypatch.setitem(headers(), "math/log.h", b"// edited")
    cubins.append(cubin())
    monkeypatch.setattr(compiler, "_OPTIONS", ("--ftz=true",))
    cubins.append(cubin())
    monkeypatch.setattr(shim.cuda.nvrtc, "getVersion", lambda: (13, 1))
    cubins.append(cubin())
    assert len(set(cubins)) == len(compiles) == 6


def test_a_damaged_file_is_replaced(shim, tmp_path, compiles):
    cached = Compiler(shim, "sm_90", tmp_path)
    cached.cubin(SUM)
    (file,) = tmp_path.iterdir()
    file.write_bytes(file.read_bytes()[:-1])
    assert cached.cubin(SUM) == cached.cubin(SUM) == b"cubin 2"


def test_a_cache_that_cannot_be_written_is_no_error(shim, tmp_path, compiles):
    (tmp_path / "file").touch()
    assert Compiler(shim, "sm_90", tmp_path / "file" / "cache").cubin(SUM) == b"cubin 1"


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
