"""A click model under Lightning, on several ranks. Run it again to resume after a crash.

python examples/lightning_clicks.py
parashard launch --server_num 2 --trainer_num 2 examples/lightning_clicks.py
"""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import lightning
import torch
from lightning.pytorch.callbacks import Callback, ModelCheckpoint
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import parashard as ps

FIELDS, IDS, DIM = 4, 30, 8


class ClickModel(lightning.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        # A process that is a server stays in connect() until the job ends.
        self.embedding = ps.torch.Embedding(ps.connect().sparse_table("features", DIM))
        self.network = nn.Sequential(nn.Linear(FIELDS * DIM, 32), nn.ReLU(), nn.Linear(32, 1))

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        logits: torch.Tensor = self.network(self.embedding(ids).flatten(1))[:, 0]
        return logits

    def training_step(self, batch: list[torch.Tensor]) -> torch.Tensor:
        ids, clicks = batch
        return nn.functional.binary_cross_entropy_with_logits(self(ids), clicks)

    def validation_step(self, batch: list[torch.Tensor]) -> None:
        self.log("loss", self.training_step(batch), sync_dist=True)

    def configure_optimizers(self) -> Any:
        optimizer = ps.torch.DistributedOptimizer(torch.optim.Adam(self.parameters(), 0.01), self)
        warm_up = torch.optim.lr_scheduler.LinearLR(optimizer, 0.1, total_iters=40)
        return [optimizer], [{"scheduler": warm_up, "interval": "step"}]


def click_log(samples: int, seed: int) -> DataLoader[Any]:
    random = torch.Generator().manual_seed(seed)
    values = torch.randint(IDS, (samples, FIELDS), generator=random)
    clicks = torch.bernoulli(((values[:, 0] / IDS - 0.5) * 4).sigmoid(), generator=random)
    return DataLoader(TensorDataset(values + (torch.arange(FIELDS) << 48), clicks), 128)


def main(callbacks: Sequence[Callback] = ()) -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--strategy", default="ddp")
    strategy = parser.parse_args().strategy

    torch.manual_seed(0)
    model = ClickModel()
    best = ModelCheckpoint("checkpoints", "best", monitor="loss", enable_version_counter=False)
    last = ModelCheckpoint("checkpoints", "last", enable_version_counter=False)
    trainer = lightning.Trainer(
        accelerator="cpu",
        devices=2,
        strategy=strategy,
        max_epochs=4,
        gradient_clip_val=0.1,
        callbacks=[best, last, *callbacks],
        logger=False,
        enable_progress_bar=False,
    )
    resumed = Path("checkpoints/last.ckpt")
    validation = click_log(2048, seed=0)
    trainer.fit(
        model, click_log(4096, 1), validation, ckpt_path=resumed if resumed.exists() else None
    )
    losses = [
        trainer.validate(model, validation, ckpt_path=path, verbose=False)[0]["loss"]
        for path in (None, best.best_model_path)
    ]
    if trainer.is_global_zero:
        print("loss of the last and of the best epoch:", *(f"{loss:.6f}" for loss in losses))


if __name__ == "__main__":
    main()
