"""Whether a failing claim is sure enough to change a picture for."""

from collections.abc import Sequence

from redmark.models.claims.checks import Finding
from redmark.models.claims.lexicon import LOOKALIKES, canonical, same_family, with_article
from redmark.models.claims.scene import Scene
from redmark.models.claims.witness import Hear
from redmark.models.metrics import iou
from redmark.models.verdict import Box, Region

# In log-odds that the claim holds.
_SURELY_FAILS = -1.1  # three to one against
_FAILS_BEYOND_DOUBT = -2.0  # seven to one, for a model that nothing else supports
_DISSENT = 1.5  # a VLM's answers lean towards a claim, so only above this does it really see what is claimed
_WHAT_IS_IT = "What is this? Answer with one word."
_SAME_OBJECT = 0.8  # IoU
_GLIMPSE = -2.0  # log-odds of a detection


def doubt_about(finding: Finding, error: Region, findings: Sequence[Finding], scene: Scene, hear: Hear) -> str:
    """`error` is one of the finding's boxes. It is empty where there is no doubt."""
    by_detector = _by_pixels(finding, error, scene)
    by_vlm = finding.by_vlm
    if (by_detector or -1) >= 0 or (by_vlm or 0) > _DISSENT:
        return "the detector and the VLM disagree about it"
    opinions = [odds for odds in (by_detector, by_vlm) if odds is not None]
    both_agree = len(opinions) == 2 and max(opinions) < 0 and (finding.odds or 0) <= _SURELY_FAILS
    if not both_agree and min(opinions, default=0) > _FAILS_BEYOND_DOUBT:
        return "the verifier is not sure of it"
    if error.action == "add" and finding.demand.kind == "count" and _may_be_enough(finding, scene):
        return "more may be there, half hidden"
    if other := _mistaken_for(finding, findings, scene):
        return f"the detector may be mixing up {finding.demand.thing} and {other}"
    if error.action == "delete" and (other := _really_is(finding, error, findings, scene, hear)):
        return f"what is in the box may be {with_article(other)}"
    return ""


def _by_pixels(finding: Finding, error: Region, scene: Scene) -> float | None:
    """The detector's odds or, for a thing that it has no label for, what the error's own box shows."""
    thing = finding.demand.thing
    if thing and thing.colour and error.label == "attribute" and finding.demand.expected:
        return scene.colour_odds(error.bbox, thing.colour)
    if thing and finding.by_detector is None and error.action == "delete":
        return next((-found.odds for found in scene.of_kind(thing) if found.box == error.bbox), None)
    return finding.by_detector


def _really_is(finding: Finding, error: Region, findings: Sequence[Finding], scene: Scene, hear: Hear) -> str:
    """Both models agree to "an apple" for a pear. Asked what it is, the VLM names the right one."""
    thing = finding.demand.thing
    if thing is None:
        return ""
    wanted = [one.demand.thing for one in findings if one.demand.kind == "object" and one.demand.thing]
    for other in (other for other in wanted if other.name != thing.name):
        boxes = scene.likely(other)
        if boxes and all(iou(box, error.bbox) > _SAME_OBJECT for box in boxes):
            return other.name

    name = canonical(thing.name)

    def likelier(names: Sequence[str], box: Box | None) -> list[str]:
        chances = hear([_WHAT_IS_IT], box, [name, *names]).names(_WHAT_IS_IT)
        likeliest_first = sorted(chances, key=chances.__getitem__, reverse=True)
        return likeliest_first[: likeliest_first.index(name)] if name in chances else []

    # The whole picture has been seen already, and a close-up costs as much again, so it only settles a suspicion.
    lookalikes = LOOKALIKES.get(name)
    suspects = likelier(lookalikes, None) if lookalikes else []
    return next(iter(likelier(suspects, error.bbox)), "") if suspects else ""


def _may_be_enough(finding: Finding, scene: Scene) -> bool:
    """Things that overlap are counted as one, so this counts every glimpse."""
    assert finding.demand.thing
    labels = scene.labels_for(finding.demand.thing)
    glimpses = [found for found in scene.detections if found.label in labels and found.odds > _GLIMPSE]
    return not finding.demand.thing.colour and len(glimpses) >= finding.demand.least


def _mistaken_for(finding: Finding, findings: Sequence[Finding], scene: Scene) -> str:
    """One dog too many and one cat too few is more likely one cat that was called a dog."""
    thing = finding.demand.thing
    if thing is None or finding.demand.kind not in ("count", "absence"):
        return ""
    for other in findings:
        rival = other.demand.thing
        is_off = other.demand.kind in ("count", "object") and (other.by_detector or 0) < 0
        if rival and rival.name != thing.name and is_off:
            pairs = ((one, two) for one in scene.labels_for(thing) for two in scene.labels_for(rival))
            if any(same_family(*pair) for pair in pairs):
                return str(rival)
    return ""
