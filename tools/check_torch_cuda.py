#!/usr/bin/env python3
"""Compares `torch_cuda_key` with PyTorch on a real GPU: tools/check_torch_cuda.py build/bin/norn.

After each seeding PyTorch makes all the draws in a row, and Norn works out their offsets without asking it.
"""

import argparse
import itertools
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

SEEDS = (0, 42, 2**63 + 12345)
COUNTS = (4, 1000, 300_001, 2_500_003)
DRAWS = {"uniform": torch.rand, "normal": torch.randn}
DTYPES = {"f32": torch.float32, "f64": torch.float64}
# PyTorch's normals go through the GPU's own logarithm and sine. The bounds are on |error| / (1 + |x|).
NORMAL_ERROR = {"f32": 1e-5, "f64": 1e-13}


@dataclass
class Case:
    """One call of PyTorch, and the worst that any seed gave for it."""

    draw: str
    dtype: str
    count: int
    error: float = 0.0
    same_offset: bool = True
    same_on_cpu: bool = True

    @property
    def name(self) -> str:
        return f"{self.draw}_{self.dtype}_{self.count}"

    def consumed(self, threads: int) -> int:
        """What norn::torch_cuda_offset returns."""
        grid = 256 * min(-(-self.count // 256), threads // 256)
        return 4 * -(-self.count // (grid * (4 if self.dtype == "f32" else 2)))

    def passed(self) -> bool:
        bound = NORMAL_ERROR[self.dtype] if self.draw == "normal" else 0.0
        return self.error <= bound and self.same_offset and self.same_on_cpu


def fusion_text(cases: list[Case], threads: int) -> str:
    lines = ["scalar seed: u64"]
    offset = 0
    for case in cases:
        key = f"torch_cuda_key(seed, {offset}, {threads})"
        lines += [f"{case.name} = {case.draw}([{case.count}], dtype={case.dtype}, key={key})", f"output {case.name}"]
        offset += case.consumed(threads)
    return "\n".join(lines) + "\n"


def compare(norn: Path, folder: Path, cases: list[Case], seed: int, threads: int) -> None:
    """Runs the folder's fusion on both devices, and notes in each case how PyTorch differs."""
    for device in ("cuda", "cpu"):
        command = [str(norn), "run", "draws.norn", f"seed={seed}", "--device", device, "--out", device]
        subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    torch.manual_seed(seed)
    generator = torch.cuda.default_generators[0]
    for case in cases:
        before = generator.get_offset()
        expected = DRAWS[case.draw](case.count, dtype=DTYPES[case.dtype], device="cuda").double().cpu().numpy()
        on_gpu, on_cpu = (np.load(folder / device / f"{case.name}.npy") for device in ("cuda", "cpu"))
        errors = np.nan_to_num(np.abs(on_gpu - expected) / (1 + np.abs(expected)), nan=np.inf)
        case.error = max(case.error, float(errors.max()))
        case.same_offset &= generator.get_offset() - before == case.consumed(threads)
        case.same_on_cpu &= on_gpu.tobytes() == on_cpu.tobytes()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("norn", type=Path, help="the norn command")
    norn = parser.parse_args().norn.resolve()
    if not torch.cuda.is_available():
        parser.error("this PyTorch sees no CUDA device")
    torch.cuda.init()
    gpu = torch.cuda.get_device_properties(0)
    threads = gpu.multi_processor_count * gpu.max_threads_per_multi_processor
    cases = [Case(draw, dtype, count) for count, draw, dtype in itertools.product(COUNTS, DRAWS, DTYPES)]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "draws.norn").write_text(fusion_text(cases, threads))
        for seed in SEEDS:
            compare(norn, folder, cases, seed, threads)

    print(f"PyTorch {torch.__version__}, {gpu.name}, {threads} threads, seeds {SEEDS}")
    print(f"{'draw':<24}{'max error':>10}  {'offset':<8}{'CPU bits':<10}verdict")
    for case in cases:
        offset, cpu = ("same" if same else "differ" for same in (case.same_offset, case.same_on_cpu))
        print(f"{case.name:<24}{case.error:>10.2g}  {offset:<8}{cpu:<10}{'ok' if case.passed() else 'FAILED'}")
    return 0 if all(case.passed() for case in cases) else 1


if __name__ == "__main__":
    sys.exit(main())
