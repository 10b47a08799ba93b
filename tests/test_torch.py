"""`fbeta.torch`, with the real MONAI."""

import numpy as np
import pytest
import torch

import fbeta
from fbeta.torch import Apply, Decide
from tests.networks import network

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
VOLUMES = {"axis": (-3, -2, -1), "zero_division": 1}
TRUTH, PROBA = network(8, 3, (6, 8, 7))


def test_both_work_inside_a_compose_and_keep_the_metadata():
    from monai.data import MetaTensor, decollate_batch
    from monai.metrics import DiceMetric
    from monai.transforms import Activations, AsDiscrete, Compose, Lambdad

    affine = torch.diag(torch.tensor([2.0, 3, 4, 1], dtype=torch.float64))
    logits = MetaTensor(torch.tensor(np.log(PROBA[0])), affine, {"case": "a"})
    rule = fbeta.tune(TRUTH, PROBA, class_axis=1, method="expected", **VOLUMES)
    keywords = {"class_axis": -4, "presence": "peak", **VOLUMES}
    for module, labels in [
        (Decide(**keywords), fbeta.decide(PROBA, **keywords).labels),
        (Apply(rule), rule.predict(PROBA)),
    ]:
        result = Compose([Activations(softmax=True), module, AsDiscrete(to_onehot=3)])(logits)
        np.testing.assert_array_equal(result.argmax(0), labels[0])
        assert result.meta["case"] == "a"
        assert torch.equal(result.affine, affine)

        in_a_dict = Compose([Lambdad("pred", module)])
        each = [in_a_dict(case)["pred"] for case in decollate_batch({"pred": MetaTensor(PROBA)})]
        dice = DiceMetric(num_classes=3, ignore_empty=False)(each, torch.tensor(TRUTH)[:, None])
        ours = fbeta.score(TRUTH, labels, classes=range(3), **VOLUMES)
        assert dice.mean().item() == pytest.approx(ours)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_they_end_a_network(dtype):
    model = torch.nn.Sequential(torch.nn.Linear(4, 5), Decide(axis=1, logits=True, zero_division=1))
    with torch.no_grad():
        model[0].weight.copy_(torch.linspace(-2, 2, 20).reshape(5, 4))
    features = torch.ones(3, 4, dtype=dtype)
    selected = model.to(dtype)(features)
    assert selected.dtype == torch.bool
    expected = fbeta.decide(model[0](features), axis=1, logits=True, zero_division=1).selected
    np.testing.assert_array_equal(selected, expected)
    assert "logits=True" in repr(model)


def test_a_batchs_class_axis_on_one_case_is_refused_with_the_remedy():
    with pytest.raises(ValueError, match="count class_axis from the end"):
        Decide(class_axis=1, **VOLUMES)(torch.tensor(PROBA[0]))


def test_what_a_tensor_cannot_hold_is_refused():
    with pytest.raises(TypeError, match="presense"):
        Decide(presense="peak")
    with pytest.raises(TypeError, match="must be numbers"):
        Apply(fbeta.tune(["a", "b"], [0.1, 0.9], pos_label="b"))
    with pytest.raises(TypeError, match="must be a Rule"):
        Apply("rule.json")
    with pytest.raises(TypeError, match="takes a tensor"):
        Decide()([0.5])


def test_a_star_import_leaves_the_real_torch_alone():
    assert "torch" not in fbeta.__all__
    assert fbeta.torch.Decide is Decide
