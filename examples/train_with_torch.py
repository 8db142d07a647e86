"""Train a small torch classifier on synthetic data, on a card if there is one, and log each epoch."""

from importlib.util import find_spec

import torch

import gpueval as ge

CLASSES, FEATURES, BATCH_ROWS, EPOCHS = 10, 20, 128, 5

# gpueval reads tensors on a card through CuPy, which the extras cuda12 and cuda13 install.
device = "cuda" if torch.cuda.is_available() and find_spec("cupy") else "cpu"
torch.manual_seed(0)
centres = torch.randn(CLASSES, FEATURES)


def make_batches(rows):
    """Return batches of noisy points, each of which lies around the centre of its class."""
    target = torch.randint(CLASSES, (rows,))
    inputs = centres[target] + 1.5 * torch.randn(rows, FEATURES)
    return list(zip(inputs.to(device).split(BATCH_ROWS), target.to(device).split(BATCH_ROWS)))


training, validation = make_batches(4096), make_batches(1024)
model = torch.nn.Sequential(torch.nn.Linear(FEATURES, 32), torch.nn.ReLU(), torch.nn.Linear(32, CLASSES))
optimizer = torch.optim.SGD(model.to(device).parameters(), lr=0.1)

# None of these metrics needs the rows, so the accumulator keeps a few numbers per class.
metrics = ["log_loss", "accuracy", "top_k_accuracy(3)", "f1_macro"]
total = ge.Accumulator(task="multiclass", metrics=metrics, logits=True, defer_checks=True)


def log_and_reset(epoch, split):
    values = total.result().to_dict()  # this is where the host waits for the card
    print(f"epoch {epoch}  {split:10}", *(f"{name} {value:.3f}" for name, value in values.items()), sep="  ")
    total.reset()


for epoch in range(1, EPOCHS + 1):
    for inputs, target in training:
        logits = model(inputs)
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(logits, target).backward()
        optimizer.step()
        total.update(target, logits)  # the logits need no detach, softmax or copy to the host
    log_and_reset(epoch, "training")

    with torch.no_grad():
        for inputs, target in validation:
            total.update(target, model(inputs))
    log_and_reset(epoch, "validation")
