"""The results in Lu et al. (2016), with the variants that stand for each row."""

from collections.abc import Sequence
from typing import NamedTuple


class Table(NamedTuple):
    source: str  # `data.name`
    data: str
    columns: dict[str, str]  # Headings, and their dotted keys in a run's test scores.
    rows: dict[str, Sequence[float]]  # Empty where the paper has no such row.
    note: str = ""


# Training and test questions. VQA's "test" is its validation split, unless that is trained on.
FULL_SIZES = {"coco_qa": [(78_736, 38_948)], "vqa_v1": [(248_349, 121_512), (369_861, 0)]}

_ABLATIONS: dict[str, Sequence[float]] = {
    "lstm_qi,vgg": [54.3],
    "image_attention_only,vgg": [55.9],
    "question_attention_only,vgg": [54.8],
    "no_question_level,vgg": [55.3],
    "no_phrase_level,vgg": [56.7],
    "no_word_level,vgg": [56.8],
    "alternating,vgg": [57.0],
}
_OTHERS = ("parallel,vgg", "two_rounds,vgg", "abc_cnn,vgg", "question_only,vgg")
_VALIDATION = "VQA v1's validation split"
_SERVER = (
    "Only VQA's server can score test-dev: send it each run's predictions_test2015.json. "
    "Any figures of ours above are for the validation split."
)

TABLES = {
    "coco_qa": Table(
        "coco_qa",
        "COCO-QA",
        {
            **{
                kind.title(): f"by_type.{kind}"
                for kind in ("object", "number", "color", "location")
            },
            "Accuracy": "accuracy",
            "WUPS 0.9": "wups_0.9",
            "WUPS 0.0": "wups_0.0",
        },
        {
            "parallel,vgg": [65.6, 49.6, 61.5, 56.8, 63.3, 73.0, 91.3],
            "alternating,vgg": [65.6, 48.9, 59.8, 56.7, 62.9, 72.8, 91.3],
            "alternating,resnet": [68.0, 51.0, 62.9, 58.8, 65.4, 75.1, 92.0],
        },
    ),
    "vqa": Table(
        "vqa_v1",
        "VQA v1's open-ended test-dev, after training on train+val",
        {
            **{kind.title(): f"by_type.{kind}" for kind in ("yes/no", "number", "other")},
            "All": "accuracy",
        },
        {
            "parallel,vgg": [79.5, 38.7, 48.3, 60.1],
            "alternating,vgg": [79.6, 38.4, 49.1, 60.5],
            "alternating,resnet": [79.7, 38.7, 51.7, 61.8],
        },
        _SERVER,
    ),
    "vqa_choice": Table(
        "vqa_v1",
        "VQA v1's multiple-choice test-dev, after training on train+val",
        {"All": "accuracy"},
        {
            "multiple_choice,parallel,vgg": [64.6],
            "multiple_choice,alternating,vgg": [64.9],
            "multiple_choice,alternating,resnet": [65.8],
        },
        _SERVER,
    ),
    "ablations": Table("vqa_v1", _VALIDATION, {"Accuracy": "accuracy"}, _ABLATIONS),
    "all": Table(
        "vqa_v1", _VALIDATION, {"Accuracy": "accuracy"}, _ABLATIONS | dict.fromkeys(_OTHERS, ())
    ),
}
