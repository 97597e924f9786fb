"""The prompt of one image in a ComfyUI graph, which may hold many texts and save many images."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

_PICTURE_INPUT = re.compile(r"(?i)image|latent|samples|pixels|destination|source|^(?:on_true|on_false|any|input)")
_GUIDANCE_INPUT = re.compile(r"positive|guider|conditioning\w*|cond1?")
_ENCODED_INPUT = re.compile(r"text(?:_[gl])?|prompt|t5xxl|clip_[lg]|user_prompt|llama|bert|mt5xl")
_TEXT_SOURCE = re.compile(r"(?i)primitive|string|literal|text ?(?:box|multiline|input)|^(?:CR )?(?:Prompt )?Text$")
_CHANGES_TEXT = re.compile(r"(?i)replace|regex|random|wildcard|load|file|generat|switch|select|format|split|sub|show")
_MOST_NODES = 5000
_DEEPEST = 100  # links


class Drawn(NamedTuple):
    prompts: list[str]  # each that may be the image's; an empty one could not be followed
    model: str | None
    seed: int | None


class _Unknown(Exception):
    """The text is made when the graph runs, as by a language model or a switch."""


def _is_link(value: object) -> bool:
    """To another node: its key, and which of its outputs."""
    return isinstance(value, list) and len(value) == 2 and isinstance(value[1], int)


def read_graph(data: dict[str, Any], filename: str) -> Drawn:
    graph = _Graph(data)
    samplers = graph.samplers_behind(filename) if len(graph.inputs) <= _MOST_NODES else []
    prompts = list(dict.fromkeys(map(graph.prompt_of, samplers)))
    models = {graph.setting(key, ("ckpt_name", "unet_name"), through=("model", "guider")) for key in samplers}
    seeds = {graph.setting(key, ("seed", "noise_seed"), through=("noise",)) for key in samplers}
    return Drawn(prompts, _only(models, str), _only(seeds, int))


def _only(values: set[Any], wanted: type) -> Any:
    value = values.pop() if len(values) == 1 else None
    return value if isinstance(value, wanted) else None


class _Graph:
    def __init__(self, data: dict[str, Any]) -> None:
        nodes = {key: node for key, node in data.items() if isinstance(node, dict)}
        self.inputs = {key: node["inputs"] for key, node in nodes.items() if isinstance(node.get("inputs"), dict)}
        self.kinds = {key: str(nodes[key].get("class_type", "")) for key in self.inputs}
        self._steps = 0

    def samplers_behind(self, filename: str) -> list[str]:
        """The nodes that drew this file: those that lead to the output of its name, or else to any output."""
        savers = [
            key for key, inputs in self.inputs.items() if "filename_prefix" in inputs or "Save" in self.kinds[key]
        ]
        previews = [key for key in self.inputs if "PreviewImage" in self.kinds[key]]
        named = previews if "_temp_" in filename else [key for key in savers if self._saves_as(key, filename)]
        waiting = named or [*savers, *previews] or list(self.inputs)
        seen = set(waiting)
        for key in waiting:  # it grows meanwhile
            for name, value in self.inputs[key].items():
                source = str(value[0]) if _is_link(value) and _PICTURE_INPUT.search(name) else None
                if source in self.inputs and source not in seen:
                    seen.add(source)
                    waiting.append(source)
        return [key for key in waiting if self._draws(key)]

    def _saves_as(self, key: str, filename: str) -> bool:
        prefix = str(self.inputs[key].get("filename_prefix", "")).replace("\\", "/").rpartition("/")[2]
        return bool(prefix and re.match(rf"{re.escape(prefix)}_\d+_?\.", filename))

    def _draws(self, key: str) -> bool:
        """A sampler, or a node that calls a hosted model."""
        names = self.inputs[key].keys()
        is_guided = bool(names & {"positive", "guider"}) and bool(names & {"latent_image", "seed", "noise_seed"})
        return is_guided or ("prompt" in names and "seed" in names and not _CHANGES_TEXT.search(self.kinds[key]))

    def prompt_of(self, sampler: str) -> str:
        inputs = self.inputs[sampler]
        self._steps = 0
        try:
            guidance = inputs.get("positive") or inputs.get("guider")
            texts = list(self._encoded(guidance)) if guidance else [self._text(inputs.get("prompt"))]
        except _Unknown:
            return ""
        return ", ".join(dict.fromkeys(text.strip() for text in texts if text.strip()))

    def _follow(self, link: Any) -> tuple[dict[str, Any], str, int]:
        """The inputs and the kind of the node that a link comes from, and which of its outputs it is."""
        self._steps += 1
        if not _is_link(link) or str(link[0]) not in self.inputs or self._steps > _DEEPEST:
            raise _Unknown
        return self.inputs[str(link[0])], self.kinds[str(link[0])], link[1]

    def _encoded(self, link: Any) -> Iterator[str]:
        """The texts that this conditioning was made from."""
        inputs, kind, output = self._follow(link)
        if "ZeroOut" in kind:
            return
        is_the_negative = output == 1 and _is_link(inputs.get("positive")) and _is_link(inputs.get("negative"))
        if is_the_negative or "switch" in kind.lower():
            raise _Unknown
        for name, value in inputs.items():
            is_text = _ENCODED_INPUT.fullmatch(name) or (name == "positive" and isinstance(value, str))
            if is_text:
                yield self._text(value)
            elif _GUIDANCE_INPUT.fullmatch(name) and _is_link(value):
                yield from self._encoded(value)

    def _text(self, value: Any) -> str:
        if isinstance(value, str):
            return value
        inputs, kind, output = self._follow(value)
        if "populated_text" in inputs:  # a wildcard node keeps what it chose
            return self._text(inputs["populated_text"])
        sides = [[name for name in inputs if side in name.lower()] for side in ("positive", "negative")]
        if sides[0] and sides[1] and output == 0:
            return ", ".join(dict.fromkeys(self._text(inputs[name]) for name in sides[0]))
        if "concat" in kind.lower():
            parts = [self._text(inputs[name]) for name in sorted(inputs) if name.startswith(("string", "text"))]
            return self._text(inputs.get("delimiter", inputs.get("separator", " "))).join(filter(None, parts))
        if len(inputs) == 1 and _TEXT_SOURCE.search(kind) and not _CHANGES_TEXT.search(kind):
            [(name, only)] = inputs.items()
            if name.lower() in ("value", "text", "string", "prompt"):
                return self._text(only)
        raise _Unknown

    def setting(self, key: str, names: tuple[str, ...], through: tuple[str, ...]) -> object:
        """The first of these inputs on the way back from a node."""
        for _ in range(_DEEPEST):
            inputs = self.inputs.get(key, {})
            values = [inputs[name] for name in (*names, *through) if name in inputs]
            if not (values and _is_link(values[0])):
                return values[0] if values and isinstance(values[0], str | int) else None
            key = str(values[0][0])
        return None
