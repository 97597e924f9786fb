"""Rebuilds assets/examples/rover: a few tasks drawn in code, and drawn outputs, some wrong on purpose."""

import json

from PIL import Image, ImageDraw

from redmark.assets import ASSETS

FOLDER = ASSETS / "examples" / "rover"


def drawn(*steps: tuple[str, list[int], str]) -> Image.Image:
    image = Image.new("RGB", (320, 240), "#f3f1ea")
    for shape, corners, colour in steps:
        getattr(ImageDraw.Draw(image), shape)(corners, colour, **({"width": 4} if shape == "line" else {}))
    return image


def candle(top: int) -> Image.Image:
    return drawn(
        ("rectangle", [100, 205, 220, 215], "#555"),
        ("rectangle", [145, top, 175, 205], "#c94f4f"),
        ("ellipse", [152, top - 28, 168, top], "#f5a623"),
    )


def balls(count: int) -> Image.Image:
    return drawn(*(("ellipse", [20 + 48 * i, 100, 60 + 48 * i, 140], "#2f6fd0") for i in range(count)))


def seesaw(tilt: int, *, loaded: bool) -> Image.Image:
    weight = [("rectangle", [40, 114 + tilt * 3 // 4, 80, 154 + tilt * 3 // 4], "#444")] * loaded
    return drawn(
        ("polygon", [140, 210, 160, 160, 180, 210], "#888"),
        ("line", [30, 160 + tilt, 290, 160 - tilt], "#7a4a21"),
        *weight,
    )


def triangle(*lines: list[int]) -> Image.Image:
    return drawn(
        ("line", [40, 200, 280, 200, 110, 40, 40, 200], "#222"), *(("line", line, "#d02f2f") for line in lines)
    )


def flag(*, mirrored: bool) -> Image.Image:
    image = drawn(("line", [100, 40, 100, 210], "#333"), ("polygon", [100, 40, 220, 80, 100, 120], "#2e9e5b"))
    return image.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if mirrored else image


# id, prompt, expected result, input, target, output, and the output's reasoning.
IMAGE_TASKS = [
    (
        "science_temporal_1",
        "Show this candle after it has burnt for hours.",
        "A much shorter candle, still lit.",
        candle(60),
        candle(170),
        candle(165),
        "Wax is used up as it burns, so the candle gets shorter.",
    ),
    (
        "logic_quantitative_1",
        "Show the balls after half of them are taken away.",
        "Exactly three balls.",
        balls(6),
        balls(3),
        balls(4),
        "There are six balls, and half of six is three.",
    ),
    (
        "common_sense_causal_1",
        "Put a heavy block on the left end, and show what happens.",
        "The left end is down, under the block.",
        seesaw(0, loaded=False),
        seesaw(40, loaded=True),
        seesaw(-40, loaded=True),
        "The block makes the left end rise.",
    ),
    (
        "logic_geometry_1",
        "Draw the altitude from the top corner.",
        "A line from the top corner, at a right angle to the base.",
        triangle(),
        triangle([110, 40, 110, 200]),
        triangle([110, 40, 160, 200]),
        "",
    ),
    (
        "common_sense_spatial_1",
        "Show this flag from the other side.",
        "The flag points left.",
        flag(mirrored=False),
        flag(mirrored=True),
        flag(mirrored=True),
        "From behind, left and right are swapped.",
    ),
]
# id, type, prompt, answer, input and the reference intermediate image.
TEXT_TASKS = [
    (
        "physical_1",
        "physical",
        "A heavy block is put on the left end. Which end goes up, left or right?",
        "right",
        seesaw(0, loaded=False),
        seesaw(40, loaded=True),
    ),
    ("math_1", "math", "Two of these balls are taken away. How many are left?", "4", balls(6), balls(4)),
]


def main() -> None:
    FOLDER.mkdir(exist_ok=True)

    def save(image: Image.Image, name: str) -> str:
        image.save(FOLDER / name, optimize=True)
        return name

    rows = []
    for key, prompt, expected, source, target, output, reasoning in IMAGE_TASKS:
        rows.append(
            {
                "id": key,
                "prompt": prompt,
                "target_description": expected,
                "image": save(source, f"{key}.png"),
                "target_image": save(target, f"{key}_target.png"),
            }
        )
        save(output, f"gen_{key}.png")
        if reasoning:
            (FOLDER / f"gen_{key}.txt").write_text(reasoning + "\n")
    for key, kind, prompt, answer, source, target in TEXT_TASKS:
        rows.append(
            {
                "id": key,
                "problem_type": kind,
                "prompt": prompt,
                "answer": answer,
                "image": save(source, f"{key}.png"),
                "reasoning_image": save(target, f"{key}_target.png"),
            }
        )
    (FOLDER / "tasks.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


if __name__ == "__main__":
    main()
