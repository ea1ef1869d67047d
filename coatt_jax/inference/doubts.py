"""Applies a model's abstention policy to a whole split."""

from coatt_jax.inference.evaluation import Evaluator, Predictions
from coatt_jax.models.abstention import Prediction
from coatt_jax.models.grounded.text_adapter import embed_questions
from coatt_jax.pipeline.corpus import Split
from coatt_jax.workdir.saved import SavedModel


def list_predictions(model: SavedModel, split: Split, found: Predictions) -> list[Prediction]:
    questions = [model.words.tokenize(each.question)[: model.max_words] for each in split.examples]
    columns = questions, found.answers, found.confidence, found.candidate_scores
    return [
        Prediction(words, model.words.encode(words), answer, probability, scores)
        for words, answer, probability, scores in zip(*columns, strict=True)
    ]


def add_doubts(
    model: SavedModel, evaluator: Evaluator, split: Split, found: Predictions
) -> Predictions:
    """`found` is unchanged for a model without a policy."""
    if not (policy := model.abstention):
        return found
    vectors = embed_questions(split.states, model.variables) if split.states else None
    doubts = map(
        policy.list_doubts,
        list_predictions(model, split, found),
        policy.photos.is_outlier(evaluator.photos(split)),
        policy.find_unfamiliar_questions(split.tokens, vectors),
    )
    return found._replace(doubts=list(doubts))
