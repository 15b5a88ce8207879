"""What rests on Numba's internals."""

import os
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest

from raytrace import jit

pytestmark = pytest.mark.skipif(numba.config.DISABLE_JIT, reason="nothing is compiled")


def test_a_kernel_that_allocates_does_not_compile():
    @jit.device
    def allocate(count):
        return np.zeros(count)[0]

    with pytest.raises(numba.core.errors.NumbaError, match="NRT"):
        numba.njit(lambda count: allocate(count))(3)


def test_editing_a_callee_changes_a_cached_kernel(tmp_path):
    (tmp_path / "outer.py").write_text(
        "from inner import value\nfrom raytrace.jit import kernel\n@kernel\ndef get():\n    return value()\n"
    )
    environment = os.environ | {"PYTHONPATH": str(Path(jit.__file__).parents[1])}
    for value in ("1", "22"):
        (tmp_path / "inner.py").write_text(
            f"from raytrace.jit import device\n@device\ndef value():\n    return {value}\n"
        )
        command = [sys.executable, "-c", "import outer; print(outer.get())"]
        assert subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).strip() == value


@pytest.mark.parametrize("writable", ["HOME", "XDG_CACHE_HOME", None])
def test_20_a_read_only_install_compiles_once_into_the_users_cache_or_else_each_run(tmp_path, writable):
    (package := tmp_path / "localize").mkdir()
    (package / "__init__.py").touch()
    (package / "twice.py").write_text(
        "from raytrace.jit import kernel\n@kernel\ndef twice(x): return 2 * x\n"
    )
    (blocked := package / "__pycache__").touch()  # A file in a folder's place stops even root from writing.
    environment = {"PATH": "", "HOME": str(blocked), "PYTHONPATH": str(Path(jit.__file__).parents[1])}
    environment |= {writable: str(tmp_path)} if writable else {}
    command = [sys.executable, "-c", "from localize.twice import twice; assert twice(2) == 4"]

    def notice():
        return subprocess.check_output(command, cwd=tmp_path, env=environment, stderr=subprocess.STDOUT)

    if writable:
        assert b"once" in notice()
        assert notice() == b""
    else:
        assert b"each run" in notice()
