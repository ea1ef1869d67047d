"""What one split's scores mean, in the sentences that the log, the report and the card share."""

from typing import Any, NamedTuple

from coatt_jax.metrics.coverage import is_unfamiliar

Scores = dict[str, Any]
FEW_QUESTIONS = 100  # Their interval reaches about 10 points either way.
MANY_UNFAMILIAR = 0.2  # Held-out data of the training set's kind stays well below this share.


class Finding(NamedTuple):
    fact: str
    advice: str = ""  # Only a cause for concern has any.


def headlines(split: str, scores: Scores) -> list[str]:
    """The accuracy, and what must be known before it is believed."""
    shuffled = scores.get("accuracy_shuffled_images")
    aside = "" if shuffled is None else f" ({shuffled:.2f} with the images shuffled)"
    first = f"Accuracy on {split}: {scores['accuracy']:.2f}{aside}"
    return [first, *(finding.fact for finding in findings(split, scores))]


def overall(split: str, scores: Scores) -> str:
    return (
        f"Accuracy is {scores['accuracy']:.2f}% on {scores['questions']:,} {split} "
        f"question{'s' * (scores['questions'] > 1)} {_interval(scores, 'accuracy')}."
    )


def findings(split: str, scores: Scores) -> list[Finding]:
    each = [_photos(split, scores), _baseline(scores), _sure(scores), _unfamiliar(scores)]
    if cut := scores.get("questions_cut"):
        fact = f"{cut:,} of these questions were cut to the model's limit of words."
        each.append(Finding(fact, "To read them whole, train with a higher data.max_words."))
    return [finding for finding in each if finding]


def _interval(scores: Scores, key: str, sign: str = "") -> str:
    low, high = scores[f"{key}_interval"]
    return f"(95% interval {low:{sign}.2f} to {high:{sign}.2f})"


def _photos(split: str, scores: Scores) -> Finding:
    if (seen := scores.get("seen_images")) is None:
        return Finding(
            "This model does not record its training photos, so some of these may be among them.",
            "Check that none is.",
        )
    if not seen:
        return Finding(f"No {split} question is about a photo that was trained on.")
    new, rest = scores["questions_new_images"], "None is about a new one"
    if new:
        rest = (
            f"On the {new:,} about new photos, accuracy is {scores['accuracy_new_images']:.2f} "
            + _interval(scores, "accuracy_new_images")
        )
    return Finding(
        f"{seen:.2f}% of the {split} questions are about photos that were trained on. {rest}.",
        "To know how it does on new photos, test on more of them."
        if new < FEW_QUESTIONS
        else "Expect that figure on new photos.",
    )


def _baseline(scores: Scores) -> Finding | None:
    if "accuracy_question_only" not in scores:
        return None
    low, high = scores["lead_over_question_only_interval"]
    verdict = "beats" if low > 0 else "loses to" if high < 0 else "is not shown to beat"
    advice = "The photos may be adding nothing. Add data, or ask what only a photo can tell."
    return Finding(
        f"The model {verdict} a baseline that sees only the question, which scores "
        f"{scores['accuracy_question_only']:.2f}: its lead is "
        f"{scores['lead_over_question_only']:+.2f} "
        f"{_interval(scores, 'lead_over_question_only', '+')}.",
        "" if low > 0 else advice,
    )


def _sure(scores: Scores) -> Finding | None:
    if "coverage" not in scores:
        return None
    asked, fact = f"{scores['sure_precision']:g}%", "It is sure of none of its answers."
    if scores["coverage"]:
        fact = (
            f"It is sure of {scores['coverage']:.2f}% of its answers, and on those accuracy is "
            f"{scores['accuracy_when_sure']:.2f} {_interval(scores, 'accuracy_when_sure')}."
        )
    if not scores["sure_precision_reached"]:
        return Finding(
            f"{fact} The {asked} precision asked for is out of reach on held-out data.",
            "Add training data, or lower sure_precision.",
        )
    if not scores["coverage"]:
        return Finding(fact, "Have a person check every answer.")
    if scores["accuracy_when_sure_interval"][1] < scores["sure_precision"]:
        return Finding(
            f"{fact} That falls short of the {asked} asked for.",
            "Train on data that is more like this, or raise sure_precision.",
        )
    return Finding(f"{fact} {asked} was asked for.")


def _unfamiliar(scores: Scores) -> Finding | None:
    common = [
        f"{count:,} have an {doubt}"
        for doubt, count in scores.get("questions_by_doubt", {}).items()
        if is_unfamiliar(doubt) and count > MANY_UNFAMILIAR * scores["questions"]
    ]
    fact = f"Of these {scores['questions']:,} questions, {' and '.join(common)}."
    return Finding(fact, "Add such rows to the training data.") if common else None
