"""The functions that docs/recipes/training-loops.md defines, in the loops that they are for."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import fbeta

PAGE = Path(__file__).parent.parent / "docs" / "recipes" / "training-loops.md"
BLOCKS = re.findall(r"^```python\n(.*?)^```$", PAGE.read_text(encoding="utf-8"), re.M | re.S)
FUNCTIONS = "\n".join(block for block in BLOCKS if re.search(r"^def ", block, re.M))

# Forking spares each process the import of torch.
TWO_PROCESSES = """
def validate(rank):
    torch.distributed.init_process_group("gloo", store=torch.distributed.FileStore("store", 2),
                                         rank=rank, world_size=2)
    scores, labels = torch.load("rows.pt")[:, rank::2]
    batches = zip(scores[:, None].split(50), labels.split(50))
    tune_across_processes(torch.nn.Flatten(0), batches).save(f"{rank}.json")
    torch.distributed.destroy_process_group()

torch.multiprocessing.start_processes(validate, nprocs=2, start_method="fork")
"""

pytestmark = pytest.mark.compiled


def test_a_trainer_keeps_the_model_with_the_best_f1(tmp_path):
    import transformers

    page = {}
    exec(FUNCTIONS, page)
    rng = np.random.default_rng(0)
    words = rng.integers(10, size=(200, 4))
    labels = (words[:, 0] < 3) ^ (rng.random(200) < 0.1)
    rows = [{"input_ids": w, "labels": int(y)} for w, y in zip(words, labels, strict=True)]
    transformers.set_seed(0)
    config = transformers.BertConfig(
        vocab_size=10, hidden_size=12, intermediate_size=8, num_hidden_layers=1, pad_token_id=None
    )
    arguments = transformers.TrainingArguments(
        tmp_path,
        learning_rate=0.02,
        per_device_train_batch_size=50,
        per_device_eval_batch_size=100,
        eval_strategy="epoch",
        save_strategy="epoch",
        metric_for_best_model="best_f1",
        load_best_model_at_end=True,
        disable_tqdm=True,
        use_cpu=True,
    )
    trainer = transformers.Trainer(
        transformers.BertForSequenceClassification(config),
        arguments,
        train_dataset=rows[:100],
        eval_dataset=rows[100:],
        compute_metrics=page["compute_metrics"],
    )
    trainer.train()
    by_epoch = [log["eval_best_f1"] for log in trainer.state.log_history if "eval_best_f1" in log]
    assert trainer.evaluate()["eval_best_f1"] == max(by_epoch) > min(by_epoch)


@pytest.mark.skipif(sys.platform != "linux", reason="it forks, and names Linux's loopback")
def test_two_processes_get_the_rule_of_all_the_rows(tmp_path, monkeypatch):
    import torch

    rng = np.random.default_rng(0)
    scores = rng.random(201)
    labels = rng.random(201) < scores
    torch.save(torch.tensor(np.stack([scores, labels])), tmp_path / "rows.pt")
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    subprocess.run([sys.executable, "-c", FUNCTIONS + TWO_PROCESSES], cwd=tmp_path, check=True)
    expected = fbeta.tune(labels, scores)
    for rank in range(2):
        rule = fbeta.load(tmp_path / f"{rank}.json")
        assert rule.threshold == expected.threshold
        assert rule.tuning_score == pytest.approx(expected.tuning_score)
