"""`python -m tests.gpu.shim MODULE ...` runs a module on a machine with two of the shim's cards."""

import runpy
import sys

import scipy.special

from tests.gpu.shim.arithmetic import CupyWithArithmetic

sys.modules |= {"cupy": CupyWithArithmetic(cards=2), "cupyx.scipy.special": scipy.special}
del sys.argv[0]
runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
