"""`decide` on a CUDA card against rankseg, argmax and the cut at 0.5: time and extra memory.

Run with ``make gpu``. It writes its table into the manual.
"""

import sys
from functools import partial

import torch
from harness import fastest, publish
from rankseg import RankSEG

import fbeta

# Images, classes, height and width. With one class, each image is a set by itself.
SHAPES = {
    "32 × 512 × 512": (1, 32, 512, 512),
    "19 × 1024 × 2048": (1, 19, 1024, 2048),
    "150 × 512 × 512": (1, 150, 512, 512),
    "one 512 × 512 mask": (1, 1, 512, 512),
    "10⁵ sets of 100": (100_000, 1, 10, 10),
}
HEADER = [
    "Input",
    "As",
    "fbeta, ms",
    '`presence="independent"`',
    "rankseg",
    "argmax or the cut",
    "fbeta / rankseg",
    "Extra memory / input: fbeta",
    "rankseg",
]
# rankseg leaves out the classes that never reach 0.5, and so does this.
MASKS = {"axis": (2, 3), "zero_division": 1}
PRUNED = {"presence": "peak", **MASKS}
UNPRUNED = {"presence": "independent", **MASKS}
PRESENT_CLASSES = 16
BLOB = 32


def network_output(shape, device):
    """Smooth blobs with noise on them. Beyond the first few, classes are a faint haze."""
    images, classes, height, width = shape
    random = partial(torch.randn, generator=torch.Generator(device).manual_seed(0), device=device)
    coarse = random(images, classes, height // BLOB + 2, width // BLOB + 2)
    logits = 4 * torch.nn.functional.interpolate(coarse, (height, width), mode="bilinear")
    logits += 0.5 * random(shape)
    logits[:, PRESENT_CLASSES:] -= 16
    return (logits - 2).sigmoid() if classes == 1 else logits.softmax(dim=1)


def finished(call):
    """The call, made to return only once the card has done its work."""

    def run():
        call()
        torch.cuda.synchronize()

    return run


def extra_memory(call):
    """The most that a call holds at once, in bytes, its result included."""
    before = torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    call()
    return torch.cuda.max_memory_allocated() - before


def check(p, keywords):
    """A time counts only if the answer is the host's."""
    ours = fbeta.decide(p, **keywords).expected
    hosts = fbeta.decide(p.cpu(), **keywords).expected
    if abs(ours - hosts) > (1e-4 if "class_axis" in keywords else 1e-12):
        sys.exit(f"{tuple(p.shape)}, {keywords}: the card expects {ours}, but the host {hosts}")


def measure(p, *, exclusive):
    """The figures of one row."""
    classes = {"class_axis": 1} if exclusive else {}
    check(p, PRUNED | classes)
    check(p, UNPRUNED | classes)
    mode = "multiclass" if exclusive else "multilabel"
    ours = partial(fbeta.decide, p, **PRUNED, **classes)
    unpruned = partial(fbeta.decide, p, **UNPRUNED, **classes)
    rival = partial(RankSEG(metric="dice", output_mode=mode, safe_screening=True), p)
    plain = partial(p.argmax, dim=1) if exclusive else partial(p.ge, 0.5)
    seconds = fastest(*map(finished, (ours, unpruned, rival, plain)), repeats=20)
    return [
        *(f"{1000 * each:.2f}" for each in seconds),
        f"{seconds[0] / seconds[2]:.2f}",
        *(f"{extra_memory(call) / p.nbytes:.2f}" for call in (ours, rival)),
    ]


def main():
    if not torch.cuda.is_available():
        sys.exit("this benchmark needs a CUDA card, and a build of torch for it")
    rows = []
    for name, shape in SHAPES.items():
        p = network_output(shape, "cuda")
        rows.append([name, "masks", *measure(p, exclusive=False)])
        if shape[1] > 1:
            rows.append([name, "exclusive classes", *measure(p, exclusive=True)])
    card = f"{torch.cuda.get_device_name()}, torch {torch.__version__}"
    publish("scale.md", "gpu", [f"Input ({card})", *HEADER[1:]], rows)


if __name__ == "__main__":
    main()
