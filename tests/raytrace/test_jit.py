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


def test_editing_a_file_in_any_folder_that_a_kernel_stands_on_recompiles_it(tmp_path):
    sources = {
        "near/outer.py": "from localize.beside import middle\nfrom raytrace.jit import kernel\n"
        "@kernel\ndef get():\n    return middle.value()\n",
        "beside/middle.py": "from ..above import VALUE\nfrom raytrace.jit import device\n"
        "@device\ndef value():\n    return VALUE\n",
    }
    for name, source in sources.items():
        (path := tmp_path / "localize" / name).parent.mkdir(parents=True)
        path.write_text(source)
        for folder in path.parents[:2]:
            (folder / "__init__.py").touch()
    environment = os.environ | {"PYTHONPATH": str(Path(jit.__file__).parents[1])}
    script = "from localize.near.outer import get; print(get(), len(get.stats.cache_hits))"

    def value_and_cache_hits(value, unrelated):
        (tmp_path / "localize/above.py").write_text(f"VALUE = {value}\n")
        (tmp_path / "localize/near/unrelated.py").write_text(f"VALUE = {unrelated}\n")
        command = [sys.executable, "-c", script]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).split()

    assert value_and_cache_hits(1, unrelated=1) == ["1", "0"]
    assert value_and_cache_hits(22, unrelated=1) == ["22", "0"]
    assert value_and_cache_hits(22, unrelated=333) == ["22", "1"]


@pytest.mark.parametrize("writable", ["HOME", "XDG_CACHE_HOME", None])
def test_a_read_only_install_compiles_once_into_the_users_cache_or_else_each_run(tmp_path, writable):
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
