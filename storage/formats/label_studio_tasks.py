"""Tasks for Label Studio, with a labelling config that fits them."""

from typing import Any, get_args
from xml.sax.saxutils import quoteattr

from redmark.models.verdict import ClaimKind, Judgement, Size
from redmark.storage.exporting.writing import Export
from redmark.storage.formats.label_studio import WRONG_WORDS
from redmark.storage.records import Prediction
from redmark.storage.rows import read_records

_EDITABLE = {"bbox", "label", "note", "fix", "action"}  # the config has controls for these; the rest rides in `meta`


def _confidence(prediction: Prediction) -> float | None:
    if prediction.answer is None:
        return prediction.score
    if prediction.p_false is None:
        return None
    return 1 - prediction.p_false if prediction.answer else prediction.p_false


def _results(judgement: Judgement, size: Size) -> list[dict[str, Any]]:
    def result(name: str, kind: str, value: dict[str, Any], **more: Any) -> dict[str, Any]:
        return {"from_name": name, "to_name": "image", "type": kind, "value": value, **more}

    results = (
        [] if judgement.answer is None else [result("verdict", "choices", {"choices": [str(judgement.answer).lower()]})]
    )
    for index, region in enumerate(judgement.boxes if results else ()):
        box, shared = region.bbox, {"id": f"box{index}", "original_width": size[0], "original_height": size[1]}
        place = {
            "x": box.x1 / size[0],
            "y": box.y1 / size[1],
            "width": box.width / size[0],
            "height": box.height / size[1],
        }
        place = {name: 100 * share for name, share in place.items()} | {"rotation": 0}
        labelled = place | {"rectanglelabels": [region.label] if region.label else []}
        results.append(result("label", "rectanglelabels", labelled, **shared))
        if others := region.model_dump(exclude=_EDITABLE, exclude_defaults=True):
            results[-1]["meta"] = {"redmark": others}
        results += [
            result(name, "textarea", place | {"text": [text]}, **shared)
            for name in ("note", "fix")
            if (text := getattr(region, name))
        ]
        results += (
            [result("action", "choices", place | {"choices": [region.action]}, **shared)] if region.action else []
        )
    for claim in judgement.claims if results else ():
        if claim.fails and claim.span:
            words = {"start": claim.span[0], "end": claim.span[1], "labels": [claim.kind]}
            results.append(result(WRONG_WORDS, "labels", words, to_name="prompt"))
    return results + (
        [result("explanation", "textarea", {"text": [judgement.explanation]})] if judgement.explanation else []
    )


def write(export: Export) -> None:
    """Each annotator's latest revision, the review as ground truth, every prediction, and a labelling config."""
    labels = dict.fromkeys(export.labels)
    for item, record in export.counted(read_records(export.connection, *export.active)):
        size, latest = (
            (item.width, item.height),
            {None if one.kind == "review" else one.annotator: one for one in record.annotations},
        )
        labels |= {
            region.label: None
            for one in (*latest.values(), *record.predictions)
            for region in one.boxes
            if region.label
        }
        image, *references = (f"/data/local-files/?d={export.image(name)}" for name in (item.image, *item.references))
        data = {
            "id": item.id,
            "image": image,
            "references": references,
            "prompt": item.prompt,
            "question": item.question,
            "meta": item.meta,
        }
        done = [
            {
                "completed_by": {"email": revision.annotator},
                "result": _results(revision, size),
                "was_cancelled": revision.answer is None,
            }
            | {
                "lead_time": revision.seconds,
                "created_at": revision.created_at,
                "ground_truth": revision.kind == "review",
                "source": revision.source,
            }
            for revision in latest.values()
        ]
        predicted = [
            {"model_version": prediction.run, "result": _results(prediction, size), "score": _confidence(prediction)}
            for prediction in record.predictions
        ]
        export.element(
            "val.json" if export.split(item) == "val" else "tasks.json",
            {"data": data, "annotations": done, "predictions": predicted},
        )
    choices = "".join(f"<Label value={quoteattr(label)}/>" for label in labels)
    kinds = "".join(f'<Label value="{kind}"/>' for kind in get_args(ClaimKind))
    (export.folder / "label_config.xml").write_text(_CONFIG.format(labels=choices, kinds=kinds), encoding="utf-8")


_CONFIG = """<View>
  <Labels name="wrong_words" toName="prompt">{kinds}</Labels>
  <Text name="prompt" value="$prompt"/>
  <Text name="question" value="$question"/>
  <Image name="image" value="$image" zoom="true"/>
  <Choices name="verdict" toName="image" choice="single-radio"><Choice value="true"/><Choice value="false"/></Choices>
  <RectangleLabels name="label" toName="image">{labels}</RectangleLabels>
  <Choices name="action" toName="image" perRegion="true">
    <Choice value="add"/><Choice value="delete"/><Choice value="modify"/>
  </Choices>
  <TextArea name="note" toName="image" perRegion="true" placeholder="What is wrong"/>
  <TextArea name="fix" toName="image" perRegion="true" placeholder="What should be there"/>
  <TextArea name="explanation" toName="image" placeholder="Explanation"/>
</View>
"""
