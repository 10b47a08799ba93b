"""`fbeta sample-size`, which calls `fbeta.bounds.sample_size`."""

from typing import Annotated

from typer import Option

from fbeta._cli.flags import Beta, Confidence
from fbeta._cli.summary import Summary


def sample_size(
    prevalence: Annotated[float, Option(metavar="P", help="The share of rows that are positive.")],
    epsilon: Annotated[float, Option(metavar="E", help="The error that you can accept.")],
    beta: Beta = 1.0,
    confidence: Confidence = 0.95,
) -> Summary:
    """Say how many labelled rows a score needs.

    \b
    Example:
      fbeta sample-size --prevalence 0.1 --epsilon 0.02
    """
    from fbeta import bounds
    from fbeta._assess.report import practical_sample_size

    guaranteed = bounds.sample_size(epsilon, prevalence, beta=beta, confidence=confidence)
    practical = practical_sample_size(epsilon, prevalence, beta=beta, confidence=confidence)
    summary = Summary({"sample_size": guaranteed, "practical_sample_size": practical})
    summary.add_text(
        f"Rows to know F{beta:g} within {epsilon:g}, with {100 * confidence:g}% confidence:"
    )
    summary.add_table(
        [
            ("Practical", f"{practical:,}", "for the usual interval, whatever the score is"),
            ("Guaranteed", f"{guaranteed:,}", "by a bound that rests on no approximation"),
        ]
    )
    return summary
