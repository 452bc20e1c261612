"""Two ranks, each with a shard, equal one process. Each rank runs this file as a script."""

import os
import subprocess
import sys
from datetime import timedelta

import norn
import torch
import torch.distributed as dist

ROWS, WIDTH = 37, 50

WHOLE = """dim rows, width
weight = normal([rows, width], std=0.02)
y = dropout(weight, 0.3)
output weight, y"""

SHARD = """dim rows, width, top, left, height, breadth
weight = normal([height, breadth], std=0.02, whole=[rows, width], origin=[top, left])
y = dropout(weight, 0.3, whole=[rows, width], origin=[top, left])
output weight, y"""


def run_rank(rank, folder):
    dist.init_process_group("gloo", f"file://{folder}/store", timedelta(seconds=120), world_size=2, rank=rank)
    seed = torch.tensor(1234 if rank == 0 else 0)
    dist.broadcast(seed, 0)
    program, generator, gathered = norn.Program(SHARD), norn.Generator(int(seed)), []
    by_rows, by_columns = [(0, 0, 15, WIDTH), (15, 0, 22, WIDTH)], [(0, 0, ROWS, 21), (0, 21, ROWS, 29)]
    for axis, boxes in enumerate([by_rows, by_columns]):
        shards = [None, None]
        dist.all_gather_object(shards, program(ROWS, WIDTH, *boxes[rank], generator=generator))
        gathered.append([torch.cat(parts, axis) for parts in zip(*shards, strict=True)])
    torch.save(gathered, f"{folder}/{rank}.pt")
    dist.destroy_process_group()


def test_two_ranks_equal_one_process_bit_for_bit(tmp_path):
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    ranks = [subprocess.Popen([sys.executable, __file__, str(rank), tmp_path], env=environment) for rank in range(2)]
    try:
        assert [rank.wait(180) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()

    program, generator = norn.Program(WHOLE), norn.Generator(1234)
    expected = torch.stack([torch.stack(program(ROWS, WIDTH, generator=generator)) for _ in range(2)])
    assert 0.25 < (expected[:, 1] == 0).float().mean() < 0.35 and not torch.equal(*expected)
    for rank in range(2):
        got = torch.stack([torch.stack(step) for step in torch.load(tmp_path / f"{rank}.pt")])
        assert torch.equal(got.view(torch.int32), expected.view(torch.int32))


if __name__ == "__main__":
    run_rank(int(sys.argv[1]), sys.argv[2])
