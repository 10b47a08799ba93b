"""Write annotations.json and results.json in COCO's formats, for a simulated detector."""

import json
from pathlib import Path

import numpy as np

IMAGES = range(1, 201)
CATEGORIES = {1: "person", 3: "car", 18: "dog"}
rng = np.random.default_rng(0)


def draw_boxes(count):
    """Each box's category, and its left, top, width and height."""
    categories = rng.choice(list(CATEGORIES), count, p=[0.7, 0.25, 0.05]).tolist()
    return zip(
        categories, rng.uniform([0, 0, 30, 30], [500, 400, 120, 120], (count, 4)), strict=True
    )


def record(image, category, box, **more):
    return {"image_id": image, "category_id": category, "bbox": box.round(1).tolist(), **more}


objects = []
results = []
for image in IMAGES:
    for category, box in draw_boxes(rng.poisson(4)):
        area = box[2] * box[3]
        objects.append(record(image, category, box, id=len(objects) + 1, area=area, iscrowd=0))
        if rng.random() < 0.9:
            near = box + rng.normal(0, 4, 4)
            results.append(record(image, category, near, score=round(rng.beta(3, 3), 3)))
    for category, box in draw_boxes(rng.poisson(12)):
        results.append(record(image, category, box, score=round(rng.beta(1, 7), 3)))

annotations = {
    "info": {},
    "images": [{"id": image} for image in IMAGES],
    "categories": [{"id": number, "name": name} for number, name in CATEGORIES.items()],
    "annotations": objects,
}
Path("annotations.json").write_text(json.dumps(annotations))
Path("results.json").write_text(json.dumps(results))
