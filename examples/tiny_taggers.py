"""Stand-ins for fine-tuned Transformers models: very small BERTs, trained on simulated text.

Each function returns a `Trainer`, a validation set and a test set. Nothing is downloaded.
"""

import tempfile

import numpy as np
import transformers
from scipy import special
from tokenizers import Tokenizer, models, pre_tokenizers

TAGS = ["billing", "delivery", "login", "refund"]
ENTITIES = ["O", "B-PER", "I-PER", "B-ORG", "I-ORG"]
WORDS = [f"w{number}" for number in range(40)]
LENGTH = 8


def document_tagger():
    """Each tag has four words of its own, which make it likelier."""
    rng = np.random.default_rng(0)
    rows = []
    for words in rng.integers(len(WORDS), size=(2000, LENGTH)):
        own_words = np.bincount(words // 4, minlength=len(TAGS))[: len(TAGS)]
        marks = rng.random(len(TAGS)) < special.expit(1.5 * own_words - 4)
        rows.append(
            {
                "text": " ".join(WORDS[word] for word in words),
                "tags": [tag for tag, mark in zip(TAGS, marks, strict=True) if mark],
                "input_ids": words.tolist(),
                "labels": marks.astype(float).tolist(),
            }
        )
    kind = transformers.BertForSequenceClassification
    return trained(kind, TAGS, rows, problem_type="multi_label_classification")


def token_tagger():
    """Some words are names, though not every time, and some others often go on with a name."""
    rng = np.random.default_rng(0)
    words = rng.integers(len(WORDS), size=(2000, LENGTH))
    opens = rng.random(words.shape) < np.where(words < 8, 0.5, 0.01)
    labels = np.where(opens, 1 + 2 * (words % 2), 0)
    goes_on = opens[:, :-1] & (words[:, 1:] >= 32)
    labels[:, 1:][goes_on] = labels[:, :-1][goes_on] + 1
    labels[:, -1] = -100
    pairs = zip(words.tolist(), labels.tolist(), strict=True)
    rows = [{"input_ids": ids, "labels": classes} for ids, classes in pairs]
    return trained(transformers.BertForTokenClassification, ENTITIES, rows)


def trained(kind, names, rows, **options):
    transformers.set_seed(0)
    config = transformers.BertConfig(
        vocab_size=len(WORDS) + 1,
        pad_token_id=len(WORDS),
        hidden_size=32,
        intermediate_size=32,
        num_hidden_layers=1,
        num_attention_heads=4,
        initializer_range=0.1,
        id2label=dict(enumerate(names)),
        label2id={name: number for number, name in enumerate(names)},
        **options,
    )
    model = kind(config)
    model.classifier.bias.data.fill_(-2)  # Starting near the base rate saves many epochs.
    arguments = transformers.TrainingArguments(
        tempfile.gettempdir(),
        learning_rate=0.01,
        num_train_epochs=5,
        per_device_train_batch_size=50,
        per_device_eval_batch_size=500,
        save_strategy="no",
        disable_tqdm=True,
        use_cpu=True,
    )
    trainer = transformers.Trainer(
        model, arguments, train_dataset=rows[:1000], processing_class=tokenizer()
    )
    trainer.train()
    return trainer, rows[1000:1500], rows[1500:]


def tokenizer():
    vocabulary = {word: number for number, word in enumerate([*WORDS, "[PAD]"])}
    by_word = Tokenizer(models.WordLevel(vocabulary))
    by_word.pre_tokenizer = pre_tokenizers.Whitespace()
    return transformers.PreTrainedTokenizerFast(tokenizer_object=by_word, pad_token="[PAD]")
