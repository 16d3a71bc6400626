"""What a model finds in a text."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, slots=True)
class PredictedEntity:
    """`text` is the input's `[start:end]`, and `score` the entity's posterior probability."""

    start: int
    end: int
    label: str
    text: str
    score: float


@dataclass(frozen=True, slots=True)
class Prediction:
    text: str
    entities: tuple[PredictedEntity, ...]

    def to_dict(self) -> dict[str, Any]:
        entities = [
            {"start": e.start, "end": e.end, "label": e.label, "text": e.text, "score": e.score}
            for e in self.entities
        ]
        return {"text": self.text, "entities": entities}

    def _repr_html_(self) -> str:
        from lattice.report.render.html import fragment

        return fragment(self.text, self.entities)


class Predictions(list[Prediction]):
    """A list that displays itself in a notebook."""

    def _repr_html_(self) -> str:
        shown = "".join(prediction._repr_html_() for prediction in self[:100])
        return shown + (f"<p>and {len(self) - 100:,} more</p>" if len(self) > 100 else "")
