"""What the recipes ask of their reader: a labelled file, and a model to download.

Transformers looks for a folder of a model's name before it asks the hub. So each function saves a
very small model under the real one's name, in the working folder, and the page runs unchanged.
Those models are not trained. Instead, the truth is drawn from their own outputs.
"""

import json
from pathlib import Path

import numpy as np
import polars as pl
import torch
import transformers
from PIL import Image
from scipy import special

WORDS = [f"w{number}" for number in range(40)]
TAGS = ["billing", "delivery", "login", "refund"]
ENTITY_TAGS = ["O", "B-PER", "I-PER", "B-LOC", "I-LOC"]
SIDE = 24


def entities(rng):
    """The tagger says "O" too often, so argmax misses entities."""
    name = "dslim/bert-base-NER"
    tokenizer, model = save_bert(name, transformers.BertForTokenClassification, ENTITY_TAGS)
    # Like a trained tagger, it should mostly say "O", and seldom open an entity with "I-".
    model.classifier.bias.data = torch.tensor([6.0, 0, -4, 0, -4])
    model.save_pretrained(name)

    texts = draw_texts(rng, 200)
    logits = model(**tokenizer(texts, return_tensors="pt")).logits[:, 1:-1].detach().numpy()
    logits[..., 0] -= 2
    sentences = []
    for text, classes in zip(
        texts, (logits + rng.gumbel(size=logits.shape)).argmax(-1), strict=True
    ):
        lines = []
        previous = "O"
        for word, tag in zip(text.split(), np.take(ENTITY_TAGS, classes), strict=True):
            opens_an_entity = tag[1:] != previous[1:]
            previous = tag.replace("I-", "B-") if opens_an_entity else tag
            lines.append(f"{word} {previous}\n")
        sentences.append("".join(lines))
    Path("validation.conll").write_text("\n".join(sentences))


def tagging(rng):
    name = "facebook/bart-large-mnli"
    save_bert(name, transformers.BertForSequenceClassification, ["contradiction", "entailment"])
    tagger = transformers.pipeline("zero-shot-classification", name)
    rows = []
    for output in tagger(draw_texts(rng, 80), TAGS, multi_label=True):
        is_true = rng.random(len(TAGS)) < np.square(output["scores"])
        tags = np.array(output["labels"])[is_true].tolist()
        rows.append({"text": output["sequence"], "tags": tags})
    pl.DataFrame(rows).write_ndjson("validation.jsonl")


def retrieval(rng):
    tokenizer, model = save_bert("sentence-transformers/all-MiniLM-L6-v2", transformers.BertModel)
    vectors = []
    for name, count in {"queries": 40, "corpus": 100}.items():
        texts = draw_texts(rng, count)
        ids = [str(number) for number in range(count)]
        pl.DataFrame({"_id": ids, "text": texts}).write_ndjson(f"{name}.jsonl")
        tokens = model(**tokenizer(texts, return_tensors="pt")).last_hidden_state
        vectors.append(torch.nn.functional.normalize(tokens.mean(dim=1)).detach().numpy())

    cosines = vectors[0] @ vectors[1].T
    relevance = cosines + cosines.std(axis=1, keepdims=True) * rng.normal(size=cosines.shape)
    is_relevant = relevance > np.quantile(relevance, 0.95, axis=1, keepdims=True)
    queries, documents = np.nonzero(is_relevant)
    Path("qrels").mkdir()
    qrels = pl.DataFrame({"query-id": queries, "corpus-id": documents, "score": 1})
    qrels.write_csv("qrels/dev.tsv", separator="\t")


def detection(rng):
    name = "facebook/detr-resnet-50"
    categories = {"person": 1, "dog": 18}
    save_detr(name, list(categories))
    detect = transformers.pipeline("object-detection", name)

    Path("images").mkdir()
    images = [{"id": number, "file_name": f"{number}.png"} for number in range(1, 41)]
    objects = []
    for image in images:
        picture = Image.fromarray(rng.integers(256, size=(2, 2, 3), dtype=np.uint8)).resize(
            (64, 64)
        )
        picture.save(Path("images", image["file_name"]))
        for found in detect(picture, threshold=0):
            if rng.random() < special.expit(8 * found["score"] - 5):
                left, top, right, bottom = found["box"].values()
                box = {"bbox": [left, top, right - left, bottom - top], "area": 1, "iscrowd": 0}
                place = {"image_id": image["id"], "category_id": categories[found["label"]]}
                objects.append({"id": len(objects) + 1} | box | place)

    annotations = {
        "info": {},
        "images": images,
        "categories": [{"id": number, "name": name} for name, number in categories.items()],
        "annotations": objects,
    }
    Path("annotations.json").write_text(json.dumps(annotations))


def segmentation(rng):
    """No such network can be downloaded by name, so the page asks for its logits."""
    from monai.losses import DiceCELoss
    from monai.networks.nets import UNet

    torch.manual_seed(0)
    network = UNet(2, in_channels=1, out_channels=3, channels=(8, 16), strides=(2,), norm="batch")
    loss = DiceCELoss(to_onehot_y=True, softmax=True)
    optimizer = torch.optim.Adam(network.parameters(), lr=0.03)
    for _ in range(60):
        images, labels = draw_discs(16)
        optimizer.zero_grad()
        loss(network(images), labels).backward()
        optimizer.step()

    network.eval()
    for name, count in {"validation": 60, "test": 100}.items():
        images, labels = draw_discs(count)
        torch.save((network(images).detach(), labels), f"{name}.pt")


def save_bert(name, kind, classes=("no", "yes")):
    """Save a BERT whose random weights are large enough for its outputs to vary."""
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS, *TAGS]
    numbers = {word: number for number, word in enumerate(vocabulary)}
    tokenizer = transformers.BertTokenizer(numbers, model_max_length=32)
    config = transformers.BertConfig(
        vocab_size=len(vocabulary),
        hidden_size=16,
        intermediate_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
        initializer_range=0.7,
        **naming(classes),
    )
    torch.manual_seed(0)
    model = kind(config).eval()
    tokenizer.save_pretrained(name)
    model.save_pretrained(name)
    return tokenizer, model


def save_detr(name, classes):
    backbone = transformers.ResNetConfig(
        embedding_size=8, hidden_sizes=[8], depths=[1], out_features=["stage1"]
    )
    config = transformers.DetrConfig(
        backbone_config=backbone,
        d_model=32,
        num_queries=10,
        encoder_layers=1,
        decoder_layers=1,
        encoder_ffn_dim=16,
        decoder_ffn_dim=16,
        init_std=0.2,
        **naming(classes),
    )
    torch.manual_seed(0)
    transformers.DetrForObjectDetection(config).save_pretrained(name)
    transformers.DetrImageProcessorPil(size={"height": 16, "width": 16}).save_pretrained(name)


def naming(classes):
    positions = {label: position for position, label in enumerate(classes)}
    return {"id2label": dict(enumerate(classes)), "label2id": positions}


def draw_texts(rng, count):
    return [" ".join(words) for words in rng.choice(WORDS, (count, 6))]


def draw_discs(count):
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
