"""Run by torchrun, from test_processes.py."""

import sys
from pathlib import Path

import numpy as np
import torch
from torch import distributed

from curvelens.app.cli.main import app
from curvelens.models.losses.distributed import all_gather
from curvelens.serving.settings import Settings
from curvelens.training.engine.context import RunContext
from curvelens.training.engine.distributed import world
from curvelens.training.engine.recipe import load_recipe
from curvelens.training.engine.run import Run

folder = Path(sys.argv[1])
context, rank = RunContext.open(Settings(home=folder / "home")), world().rank

weight = torch.tensor(2.0, requires_grad=True)
all_gather(weight * torch.tensor([1.0 + rank])).prod().backward()
distributed.all_reduce(weight.grad)
seen = {"gradient": weight.grad / 2}

people = ["model.backbone=resnet10t", "model.pretrained=false", "model.input_size=[32,16]", "model.embedding_size=16"]
cells = ["model.head=broadface", "model.input_size=[16,16]", "model.queue_size=64"]
for name, recipe, settings in (("people", "reid", people), ("cells", "malaria-cells", cells)):
    run = Run.plan(
        load_recipe(recipe, [*settings, "schedule.epochs=2", "schedule.batch_size=16"]), folder / name, context
    )
    task, labels = run.pipeline.phases[0].trainable, []
    task.batch = lambda *given, own=task.batch, labels=labels: labels.append(batch := own(*given)) or batch
    run.train()
    seen[name] = dict(task.model.named_parameters())
    seen[f"{name}, labels"] = torch.tensor(np.stack([batch[1] for batch in labels]))
seen["queue"], seen["queued"] = task.net.head.queued_points, task.net.head.points_seen
torch.save(seen, folder / f"{rank}.pt")

overrides = [word for each in cells for word in ("--set", each)]
app(["train", "malaria-cells", "--data", f"{folder}/cells", "--out", f"{folder}/ours", "--epochs", "2", *overrides])
