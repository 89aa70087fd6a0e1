"""Two ranks, each of which writes down what it receives from loaders under Accelerate and Lightning.

The libraries are imported once, and the ranks forked: `python -m tests.support.ranks FOLDER`.
"""

import json
import os
import pickle
import socket
import sys
from pathlib import Path

import lightning
import torch
from accelerate import Accelerator, DataLoaderConfiguration
from lightning.pytorch.plugins.environments import TorchElasticEnvironment
from torch.utils.data import DataLoader

from epistore import UsageError
from epistore.datasets import LengthGroupedBatchSampler, ShuffleSampler

ITEMS = range(45)


def shuffled(**options):
    return DataLoader(ITEMS, 4, sampler=ShuffleSampler(ITEMS, **options))


def grouped(**options):
    return DataLoader(ITEMS, batch_sampler=LengthGroupedBatchSampler([n % 7 for n in ITEMS], 4, **options))


def batches(loader):
    return [batch.tolist() for batch in loader]


def two_epochs(loader):
    return {"length": len(loader), "epochs": [batches(loader), batches(loader)]}


def resumed(accelerator, make):
    """The rest of epoch 1 after two batches, as it was and as a new loader gives it."""
    first, second = make(), make()
    loader = accelerator.prepare(first)
    loader.set_epoch(1)
    whole = batches(loader)
    if make is shuffled:
        second.sampler.load_state_dict(first.sampler.state_dict(items=8))
    else:
        second.batch_sampler.load_state_dict(first.batch_sampler.state_dict(items=2))
    loader = accelerator.prepare(second)
    loader.set_epoch(1)
    return [whole[2:], batches(loader)]


def under_accelerate(rank):
    seen = {}
    modes = {"": {}, " split": {"split_batches": True}, " dispatched": {"dispatch_batches": True}}
    for mode, options in modes.items():
        accelerator = Accelerator(cpu=True, dataloader_config=DataLoaderConfiguration(**options))
        for make in (shuffled, grouped):
            seen[f"accelerate {make.__name__}{mode}"] = two_epochs(accelerator.prepare(make()))
    accelerator = Accelerator(cpu=True)
    seen["accelerate told the rank"] = two_epochs(accelerator.prepare(shuffled(rank=rank, world_size=2)))
    seen["accelerate told one rank"] = two_epochs(accelerator.prepare(shuffled(rank=0, world_size=1)))
    with_worker = DataLoader(ITEMS, 4, sampler=ShuffleSampler(ITEMS, block=4), num_workers=1)
    seen["accelerate with a worker"] = two_epochs(accelerator.prepare(with_worker))
    seen["not prepared"] = two_epochs(shuffled())
    return seen, [resumed(accelerator, make) for make in (shuffled, grouped)]


class Recorder(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(()))
        self.epochs = [[], []]

    def training_step(self, batch):
        self.epochs[self.current_epoch].append(batch.tolist())
        return self.weight * batch.sum()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


def fit(loader, **options):
    trainer = lightning.Trainer(
        accelerator="cpu",
        devices=2,
        strategy="ddp",
        plugins=[TorchElasticEnvironment()],
        max_epochs=2,
        barebones=True,
        **options,
    )
    try:
        trainer.fit(model := Recorder(), loader)
    except (TypeError, UsageError) as error:
        return str(error)
    return {"length": trainer.num_training_batches, "epochs": model.epochs}


def under_lightning(pickled):
    seen = {
        "lightning shuffled": fit(shuffled()),
        "lightning told one rank": fit(shuffled(rank=0, world_size=1)),
        "lightning not sharing, shuffled": fit(pickle.loads(pickled), use_distributed_sampler=False),
        "lightning not sharing, grouped": fit(grouped(), use_distributed_sampler=False),
    }
    midway = shuffled()
    midway.sampler.load_state_dict(midway.sampler.state_dict(items=8))
    return seen, [fit(grouped()), fit(midway)]


def run(rank, folder, pickled):
    os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE="2", LOCAL_WORLD_SIZE="2")
    os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT="0", OMP_NUM_THREADS="1")
    os.environ["GLOO_SOCKET_IFNAME"] = next(
        name for _, name in socket.if_nameindex() if name.startswith("lo")
    )
    torch.distributed.init_process_group("gloo", f"file://{folder}/group", rank=rank, world_size=2)
    accelerated, resumes = under_accelerate(rank)
    lit, refusals = under_lightning(pickled)
    report = {"loaders": accelerated | lit, "resumes": resumes, "refusals": refusals}
    Path(folder, f"{rank}.json").write_text(json.dumps(report))


if __name__ == "__main__":
    before_the_ranks_exist = pickle.dumps(shuffled())  # as a launcher that spawns them does
    torch.multiprocessing.start_processes(run, (sys.argv[1], before_the_ranks_exist), 2, start_method="fork")
