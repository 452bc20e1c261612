"""Puts libnorn into the package: the file that NORN_LIBRARY names, or else one built from the checkout."""

import os
import shutil
import subprocess
from pathlib import Path

from setuptools import Distribution, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_py import build_py

ROOT = Path(__file__).resolve().parent.parent


def built_library() -> Path:
    if os.environ.get("NORN_LIBRARY"):
        return Path(os.environ["NORN_LIBRARY"])
    if not (ROOT / "include/norn/c_api.h").exists() or not shutil.which("cmake"):
        raise SystemExit("building libnorn takes Norn's checkout and CMake; or set NORN_LIBRARY to a libnorn.so")
    build = Path(os.environ.get("NORN_BUILD_DIR") or ROOT / "build")
    commands = []
    if not (build / "CMakeCache.txt").exists():
        # A folder of its own, so that a later build of the checkout still has its tests.
        build = ROOT / "python/build/native"
        commands.append(["cmake", f"-S{ROOT}", f"-B{build}", "-DNORN_BUILD_TESTS=OFF", "-DNORN_BUILD_BENCHMARKS=OFF"])
    jobs = os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL") or str(os.cpu_count() or 1)
    for command in [*commands, ["cmake", "--build", str(build), "--target", "norn", "--parallel", jobs]]:
        if subprocess.run(command).returncode:
            raise SystemExit("could not build libnorn; `./dev build` in the checkout installs what that needs")
    return build / "lib/libnorn.so"


class BuildWithLibrary(build_py):
    def run(self) -> None:
        super().run()
        package = ROOT / "python/norn" if self.editable_mode else Path(self.build_lib) / "norn"
        shutil.copyfile(built_library(), package / "libnorn.so.0")


class PlatformDistribution(Distribution):
    def has_ext_modules(self) -> bool:
        return True


class WheelForAnyPython(bdist_wheel):
    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", super().get_tag()[2]


setup(distclass=PlatformDistribution, cmdclass={"build_py": BuildWithLibrary, "bdist_wheel": WheelForAnyPython})
