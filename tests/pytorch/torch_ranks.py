"""Runs under a Python that has PyTorch, on two ranks."""

import torch

from parashard import distributed as dist
from parashard.distributed import _wire, rpc

rank = dist.init_parallel_env().rank
for dtype in (torch.bfloat16, torch.float16, torch.float32, torch.int64):
    tensor = torch.full((3, 5), rank + 1, dtype=dtype)
    dist.all_reduce(tensor.T)
    gathered = []
    dist.all_gather(gathered, tensor + rank)
    assert [part.dtype for part in gathered] == [dtype] * 2
    assert [part.unique().tolist() for part in gathered] == [[3], [4]]
weights = torch.nn.Parameter(torch.full((4,), float(rank)))
dist.broadcast(weights, 1)
assert weights.tolist() == [1] * 4

rpc.init_rpc(f"w{rank}")
matrix = torch.rand(300, 400)
tensors = [matrix, matrix.T, matrix.bfloat16(), matrix > 0.5, matrix[0, 0], matrix[:0], weights]
for tensor in [*tensors, matrix.to_sparse(), matrix.clone().requires_grad_()]:
    copy = rpc.rpc_sync(f"w{1 - rank}", max, args=([tensor],))
    assert (type(copy), copy.dtype, copy.layout) == (type(tensor), tensor.dtype, tensor.layout)
    assert copy.requires_grad == tensor.requires_grad
    assert torch.equal(copy.to_dense(), tensor.to_dense())
rpc.shutdown()

pickled, frame = _wire.pack(matrix.bfloat16(), "a tensor")
assert (len(pickled) < 1000, len(frame)) == (True, 240_000)
assert len(_wire.pack(matrix[0, 0], "a view")[0]) < 1000
print("done")
