"""The sources keep to the layout, and the check notices when they do not."""

import shutil
import tempfile
import unittest
from pathlib import Path

from check_layout import violations

SOURCES = Path(__file__).parents[2] / "csrc"

PLANTED = {
    "kernel/plans.cpp": '#include "plan/segmenter/plan.h"',
    "kernel/lowers.cpp": '#include "lower/variant.h"',
    "graph/upwards.h": '#include "frontend/ops/builder.h"',
    "graph/relative.h": '#include "../exec/state.h"',
    "graph/bracketed.h": "#include <exec/state.h>",
    "backend/cpu/sideways.cpp": '#include "backend/cuda/source.h"',
    "backend/reference/sideways.cpp": '#include "backend/cpu/compiler.h"',
    "exec/past_the_interface.cpp": '#include "backend/cuda/toolkit.h"',
    "cli/private.cpp": '#include "support/error.h"',
    "lower/llvm.cpp": "#include <llvm/IR/Module.h>",
    "backend/cuda/driver.cpp": "#include <cuda.h>",
    "unlisted/file.cpp": "",
    "exec/kind.cpp": "if (device.kind == Device::Kind::cuda) return;",
    "exec/helper.cpp": "if (is_cuda(device)) return;",
    "exec/namespace.cpp": "cuda::driver().name(device);",
    "capi/comparison.cpp": "if (device != Device::reference()) return;",
    "lower/target.cpp": "const int lanes = target.cuda ? 4 : 8;",
}


class Layout(unittest.TestCase):
    def test_the_sources_keep_to_it(self):
        self.assertEqual("\n".join(violations(SOURCES)), "")

    def test_each_planted_violation_is_found(self):
        with tempfile.TemporaryDirectory() as scratch:
            root = shutil.copytree(SOURCES, Path(scratch) / "csrc")
            for path, line in PLANTED.items():
                (root / path).parent.mkdir(exist_ok=True)
                (root / path).write_text(line + "\n")
            blamed = {violation.partition(":")[0] for violation in violations(root)}
        self.assertEqual(PLANTED.keys() - blamed, set())


if __name__ == "__main__":
    unittest.main()
