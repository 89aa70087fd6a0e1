"""A dataset with cameras and language, in the loops of other libraries."""

import lightning
import pytest
import torch
from accelerate import Accelerator
from torch.utils.data import DataLoader
from transformers import Trainer, TrainingArguments

from epistore import UsageError
from epistore.datasets import WindowDataset
from tests.support.recordings import random_episodes

EVERY_STEP = [(f"task {episode}", step) for episode in range(2) for step in range(4)]


@pytest.fixture
def store(stored):
    return stored([own | {"task": f"task {n}"} for n, own in enumerate(random_episodes([4, 4], camera=True))])


@pytest.fixture
def data(store):
    return WindowDataset.chunks(store, 2, tokenizer="bytes", ids=True, pad_dims=6)


class Policy(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer, self.seen = torch.nn.Linear(6, 6), []

    def forward(self, obs, images, action, task, task_tokens, step, **_):
        assert (images["front"].shape, task_tokens.shape) == ((4, 1, 24, 32, 3), (4, 48))
        self.seen += zip(task, step.tolist(), strict=True)
        return {"loss": (self.layer(obs) - action).square().mean()}

    def training_step(self, batch):
        return self(**batch)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


@pytest.mark.filterwarnings("ignore:::lightning")
def test_lightning(data):
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    policy = Policy()
    lightning.Trainer(accelerator="cpu", max_epochs=1, **quiet).fit(policy, DataLoader(data, 4, shuffle=True))
    assert sorted(policy.seen) == EVERY_STEP


def test_accelerate(data):
    accelerator = Accelerator(cpu=True)
    policy, loader = accelerator.prepare(Policy(), DataLoader(data, 4, shuffle=True))
    for batch in loader:
        accelerator.backward(policy(**batch)["loss"])
    assert sorted(policy.seen) == EVERY_STEP


def train(policy, data, **options):
    arguments = TrainingArguments(
        "out", per_device_train_batch_size=4, num_train_epochs=1, use_cpu=True, save_strategy="no", **options
    )
    Trainer(policy, arguments, data_collator=data.collate_fn, train_dataset=data).train()


@pytest.mark.parametrize("remove", [True, False])
def test_hugging_faces_trainer(data, remove):
    train(policy := Policy(), data, remove_unused_columns=remove)
    assert sorted(policy.seen) == EVERY_STEP


def test_a_forward_that_names_no_key(data):
    class Unnamed(Policy):
        def forward(self, **batch):
            return super().forward(**batch)

    with pytest.raises(UsageError, match="remove_unused_columns=False"):
        train(Unnamed(), data)
    train(policy := Unnamed(), data, remove_unused_columns=False)
    assert sorted(policy.seen) == EVERY_STEP


def test_transform_gets_tensors_once_for_each_batch(store):
    sizes = []

    def channels_first(batch):
        sizes.append(len(batch["task"]))
        return {"pixels": batch["images"]["front"][:, -1].permute(0, 3, 1, 2), "task": batch["task"]}

    data = WindowDataset.chunks(store, 2, task=True, transform=channels_first)
    batch = next(iter(DataLoader(data, 5)))
    assert torch.equal(batch["pixels"][4], data[4]["pixels"])
    assert (batch["task"], sizes) == (["task 0"] * 4 + ["task 1"], [5, 1])


def test_a_workers_error_keeps_its_lines(store):
    data = WindowDataset.chunks(store, 2, transform=str)
    with pytest.raises(UsageError, match="Original Traceback") as raised:
        list(DataLoader(data, 8, num_workers=1))
    assert "End it with `return batch`." in str(raised.value).splitlines()
    assert "\n" not in str(UsageError("text from\nthe data"))
