"""What the package needs and carries, and that PyTorch is no part of that."""

import importlib.metadata
import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import norn
import pytest

WITHOUT_TORCH = "import sys\nsys.modules['torch'] = None\n"
# Of what manylinux allows.
RUN_TIME_LIBRARIES = r"lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+)\.so\.\d+|ld-linux.*"


def run_python(code, **environment):
    result = subprocess.run([sys.executable, "-c", code], env=os.environ | environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_works_where_pytorch_and_ml_dtypes_are_not_installed():
    code = """
        sys.modules["ml_dtypes"] = None
        import numpy as np, pytest
        from norn import *

        program = Program("dim n\\ninput x: f32[n]\\ny = x * 2\\noutput y")
        assert program(np.float32([1, 2]))[0].tolist() == [2, 4]
        assert (program.device, program.outputs[0].dtype, program.outputs[0].device) == ("cpu", "float32", "cpu")
        assert type(Program("y = iota(2)\\noutput y")()[0]) is np.ndarray
        generator = Generator(1)
        with pytest.raises(Error, match="output 'y' is bf16, which NumPy lacks; install ml_dtypes"):
            Program("y = cast(normal([2]), bf16)\\noutput y")(generator=generator)
        assert generator.state == (1, 0)
        with pytest.raises(ImportError, match=r"install norn\\[torch\\]"):
            Program(program.text, results="torch")
    """
    run_python(WITHOUT_TORCH + textwrap.dedent(code))


def test_imports_pytorch_only_for_a_result_that_is_pytorchs():
    code = """
        import sys
        import numpy as np, norn

        program, ramp = norn.Program("input x: f32[]\\ny = x * 2\\noutput y"), norn.Program("y = iota(2)\\noutput y")
        assert program(np.float32(1)) == (2,) and len({*program.parameters, *program.outputs}) == 2
        assert "torch" not in sys.modules
        (y,) = ramp()
        import torch

        assert torch.equal(y, torch.arange(2)) and type(program(torch.ones(()))[0]) is torch.Tensor
        assert program.outputs[0].dtype is torch.float32
    """
    run_python(textwrap.dedent(code))


def test_uses_gpus_without_pytorch():
    driver = Path(os.environ.get("NORN_BUILD_DIR", "build"), "sim/libcuda.so.1").resolve()
    if not driver.exists():
        pytest.skip(f"there is no {driver}")
    arguments = ["-q", "--noconftest", "-p", "no:cacheprovider", str(Path(__file__).with_name("on_stand_in.py"))]
    run_python(f"{WITHOUT_TORCH}import pytest\nsys.exit(pytest.main({arguments}))", NORN_CUDA_DRIVER=str(driver))


@pytest.mark.parametrize(("file", "own"), [("libnorn.so.0", []), ("norn", ["libnorn.so.0"])])
def test_the_library_and_the_command_need_only_the_run_time_libraries_of_c_and_cpp(file, own):
    dynamic = subprocess.check_output(["readelf", "--dynamic", Path(norn.__file__).with_name(file)], text=True)
    needed = re.findall(r"\(NEEDED\).*\[(.*)\]", dynamic)
    assert needed and [name for name in needed if not re.fullmatch(RUN_TIME_LIBRARIES, name)] == own


def test_the_module_runs_the_command_on_the_packages_own_library():
    report = subprocess.check_output([sys.executable, "-m", "norn", "selftest"], text=True)
    assert report.startswith("ok: all ")
    folder = Path(norn.__file__).parent
    assert f"=> {folder / 'libnorn.so.0'}" in subprocess.check_output(["ldd", folder / "norn"], text=True)


def test_the_wheel_is_for_any_python_requires_numpy_alone_and_carries_its_licences():
    package = importlib.metadata.distribution("norn")
    assert "\nTag: py3-none-" in package.read_text("WHEEL")
    assert [re.match(r"\w+", line)[0] for line in package.requires if "extra ==" not in line] == ["numpy"]
    licences = {file.stem: file.read_text("utf-8") for file in package.files if "licenses" in file.parts}
    assert licences.keys() == {"norn", "llvm", "fmt", "zlib", "zstd", "nlohmann-json", "dlpack", "cli11"}
    assert licences["norn"] == (Path(__file__).parents[2] / "LICENSE").read_text("utf-8")
