"""Verifying claim by claim: read the prompt, check each claim, and locate those that fail."""

from collections.abc import Callable, Iterable, Sequence

from redmark.models.claims.checks import Finding, check
from redmark.models.claims.demands import Demand, yes_or_no
from redmark.models.claims.detector import DEFAULT_DETECTOR
from redmark.models.claims.doubting import doubt_about
from redmark.models.claims.given import OwnClaims
from redmark.models.claims.locating import Fault, Pointer
from redmark.models.claims.reading import is_readable, read_prompt
from redmark.models.claims.scene import Detectors, Scene
from redmark.models.claims.witness import NEUTRAL, SMALL_VLM_CALIBRATION, Hear, Testimony, Witness
from redmark.models.claims.writing import ClaimWriter
from redmark.models.progress import Progress
from redmark.models.verdict import MAX_BOXES, MAX_CLAIMS, MAX_TEXT, Box, Region, Verdict
from redmark.models.verifiers.base import Query, Verifier
from redmark.models.verifiers.options import VerifierOptions
from redmark.models.vlm import SMALL_VLM
from redmark.models.vlm.chat import Chat
from redmark.models.vlm.checkpoints import Checkpoint, revision_of
from redmark.models.vlm.conventions import CONVENTIONS, DEFAULT_CONVENTION

METHOD_VERSION = 4  # raise it with any change that alters verdicts, so that no run mixes two versions
Grounder = Callable[[Query, Progress], list[Region]]  # a VLM's own boxes for a query that is known to fail


class Checklist(Verifier):
    batch_size = 4

    def __init__(
        self, name: str, chat: Chat, checkpoint: Checkpoint, options: VerifierOptions, ground: Grounder | None = None
    ) -> None:
        detector = options.detector or DEFAULT_DETECTOR
        self.detectors = Detectors(detector)
        self.witness = Witness(chat, SMALL_VLM_CALIBRATION if checkpoint.spec == SMALL_VLM else NEUTRAL)
        self.writer = ClaimWriter(chat) if options.write_claims else None
        self._reads_only_english = checkpoint.spec == SMALL_VLM
        self.ground = ground
        self.max_pixels = options.pixel_limit
        self.trained_on = checkpoint.card.get("training_images", ())
        self.settings = {
            "verifier": name,
            "method": "claims",
            "vlm": checkpoint.spec,
            "detector": detector,
            "revision": f"claims {METHOD_VERSION}, {revision_of(detector)}, {checkpoint.revision}",
            "max_pixels": self.max_pixels,
            "write_claims": bool(options.write_claims),
        }
        if options.convention:
            self.settings["convention"] = options.convention

    def judge(self, queries: Sequence[Query], progress: Progress) -> list[Verdict]:
        return [self._judge(query, progress) for query in queries]

    def doubts(self, query: Query, errors: Sequence[Region], progress: Progress) -> list[str]:
        """The models remember what they have just said, so looking again costs little."""
        findings, scene, hear = self._examine(query, progress)
        failing = [finding for finding in findings if finding.fails]

        def doubt(error: Region) -> str:
            reasons = (
                doubt_about(one, error, findings, scene, hear) for one in failing if one.demand.span == error.span
            )
            return next(filter(None, reasons), "")

        return list(map(doubt, errors))

    def _examine(self, query: Query, progress: Progress) -> tuple[list[Finding], Scene, Hear]:
        progress.check()
        demands = self._read(query, progress)
        scene = self.detectors.scene(query.picture, demands)

        def hear(questions: Iterable[str], box: Box | None = None, words: Sequence[str] = ()) -> Testimony:
            sent_size = CONVENTIONS[DEFAULT_CONVENTION].sent_size
            pictures = [scene.close_up(box)] if box else query.pictures
            sized = [(picture, sent_size(picture.size, self.max_pixels)) for picture in pictures]
            return self.witness.hear(sized, questions, progress, words)

        return check(demands, scene, hear), scene, hear

    def _judge(self, query: Query, progress: Progress) -> Verdict:
        findings, scene, _ = self._examine(query, progress)
        failing = sorted((finding for finding in findings if finding.fails), key=lambda finding: finding.odds or 0)
        pointer = Pointer(scene, findings)
        faults = [self._locate(finding.demand, pointer, query, progress) for finding in failing]
        return _verdict(findings, faults)

    def _read(self, query: Query, progress: Progress) -> Sequence[Demand]:
        if query.question:  # it can ask anything, so it is one claim
            asked = f'Prompt: "{query.prompt}"\n{query.question}' if query.prompt else query.question
            return [Demand("other", None, query.question, question=yes_or_no(asked))]
        whole = (0, len(query.prompt))
        if query.references:  # the prompt is an edit's instruction
            question = yes_or_no(f'Does the last image show "{query.prompt}"?')
            return [Demand("other", whole, f'"{query.prompt}"', question=question)]
        if own := OwnClaims.in_meta(query.meta):
            demands: Sequence[Demand] = own.demands(query.prompt)
        elif self._reads_only_english and not is_readable(query.prompt):
            return [Demand("other", whole, f'"{query.prompt}"', is_checked=False)]
        else:
            demands = self.writer.read(query.prompt, progress) if self.writer else read_prompt(query.prompt)
        return demands[:MAX_CLAIMS] or [Demand("other", whole, f'"{query.prompt}"')]

    def _locate(self, demand: Demand, pointer: Pointer, query: Query, progress: Progress) -> Fault:
        fault = pointer.fault(demand)
        if fault.regions or self.ground is None or demand.kind == "other":
            return fault
        grounded = self.ground(Query(query.picture, demand.words), progress)
        return Fault(fault.note, [region.model_copy(update={"span": demand.span}) for region in grounded])


def _verdict(findings: list[Finding], faults: list[Fault]) -> Verdict:
    held = [finding.holds for finding in findings if finding.holds is not None]
    disputed = [finding.demand.words for finding in findings if finding.is_disputed]
    answer: bool | None
    if faults:
        answer = False
        explanation = " ".join(f"{fault.note[0].upper()}{fault.note[1:]}." for fault in faults)
    elif disputed:
        answer = None
        explanation = f"The detector and the VLM disagree about what is there, so this is open: {', '.join(disputed)}."
    elif not held:
        answer = None
        explanation = (
            "Nothing in the prompt could be checked. The checklist reads English, and leaves style and praise out."
        )
    else:
        answer = True
        explanation = f"{len(held)} of {len(findings)} claims were checked, and they hold."
    regions = [region for fault in faults for region in fault.regions]
    return Verdict(
        answer=answer,
        p_false=1 - min(held) if held else None,
        claims=[finding.demand.claim(finding.holds) for finding in findings],
        boxes=sorted(regions, key=lambda region: region.suggested)[:MAX_BOXES],  # the main error has a real place
        explanation=explanation[:MAX_TEXT],
        reasoning="\n".join(map(_line, findings)),
    )


def _line(finding: Finding) -> str:
    chance = "unchecked" if finding.holds is None else f"{finding.holds:.0%}"
    wanted = finding.demand.words if finding.demand.expected else f"not {finding.demand.words}"
    return f"{chance:>9}  {finding.demand.kind}: {wanted}"
