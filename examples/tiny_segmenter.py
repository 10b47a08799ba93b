"""A stand-in for a trained MONAI network: a very small U-Net, on simulated pictures."""

import torch
from monai.losses import DiceCELoss
from monai.networks.nets import UNet

SIDE = 24


def draw(count):
    """Noisy pictures with a bright disc and a dark one, each of which is absent half the time."""
    images = torch.randn(count, 1, SIDE, SIDE)
    labels = torch.zeros(count, 1, SIDE, SIDE, dtype=torch.long)
    steps = torch.arange(SIDE)
    for label, contrast in (1, 1.2), (2, -1.2):
        row, column = SIDE * torch.rand(2, count, 1, 1, 1)
        is_present = torch.rand(count, 1, 1, 1) < 0.5
        disc = is_present & (torch.hypot(steps[:, None] - row, steps - column) < 5)
        images += contrast * disc
        labels[disc] = label
    return images, labels


def segmenter():
    """The network, and the images and labels of a validation set and of a test set."""
    torch.manual_seed(0)
    network = UNet(2, in_channels=1, out_channels=3, channels=(8, 16), strides=(2,), norm="batch")
    loss = DiceCELoss(to_onehot_y=True, softmax=True)
    optimizer = torch.optim.Adam(network.parameters(), lr=0.03)
    for _ in range(60):
        images, labels = draw(16)
        optimizer.zero_grad()
        loss(network(images), labels).backward()
        optimizer.step()
    return network.eval(), draw(60), draw(100)
