"""The checklist: a detector checks the claims that it can, and a small VLM's yes or no covers the rest."""

from collections.abc import Sequence

from redmark.models.claims.checks import Checker, Finding
from redmark.models.claims.detector import load_detector
from redmark.models.claims.reading import read_claims
from redmark.models.claims.scene import Scene, chance
from redmark.models.claims.small_vlm import SmallVlm
from redmark.models.progress import Progress
from redmark.models.verdict import MAX_BOXES, MAX_TEXT, Verdict
from redmark.models.verifiers.base import Query, Verifier
from redmark.models.verifiers.options import VerifierOptions
from redmark.models.vlm import SMALL_VLM
from redmark.models.vlm.checkpoints import revision_of

DEFAULT_DETECTOR = "facebook/detr-resnet-50"
_UNDECIDED = (0.4, 0.6)  # a yes this faint checks nothing


class Checklist(Verifier):
    batch_size = 4

    def __init__(self, options: VerifierOptions, progress: Progress) -> None:
        detector = options.detector or DEFAULT_DETECTOR
        progress.start_loading(detector)
        self.detector = load_detector(detector)
        self.vlm = SmallVlm(options.pixel_limit)
        self.settings = {
            "verifier": "checklist",
            "detector": detector,
            "revision": revision_of(detector),
            "vlm": SMALL_VLM,
            "max_pixels": options.pixel_limit,
        }

    def judge(self, queries: Sequence[Query], progress: Progress) -> list[Verdict]:
        return [self._judge(query, progress) for query in queries]

    def _judge(self, query: Query, progress: Progress) -> Verdict:
        progress.check()
        # With references the prompt is an edit's instruction, and a question can ask anything.
        claims = read_claims("" if query.question or query.references else query.prompt, self.detector.vocabulary)
        findings: list[Finding] = []
        if claims.amounts:
            wanted = {label for amount in claims.amounts for label in amount.thing.labels}
            scene = Scene(query.picture, self.detector.detect(query.picture, wanted))
            findings = Checker(
                scene, claims, lambda thing: self.vlm.odds(Query(query.picture, thing), progress)
            ).findings()

        undecided = False
        if claims.left_over:
            yes = chance(self.vlm.odds(query, progress))
            undecided = _UNDECIDED[0] < yes < _UNDECIDED[1]
            findings.append(Finding(yes, f"Asked about the whole prompt, the small VLM gives {yes:.0%} that it holds."))

        findings.sort(key=lambda finding: finding.holds)
        failed = [finding for finding in findings if finding.holds < 0.5 and (finding.regions or not undecided)]
        return Verdict(
            answer=False if failed else None if undecided else True,
            p_false=1 - findings[0].holds,
            boxes=[region for finding in failed for region in finding.regions][:MAX_BOXES],
            explanation=" ".join(finding.account for finding in failed or findings)[:MAX_TEXT],
            reasoning="\n".join(f"{finding.holds:.0%}  {finding.account}" for finding in findings),
        )
