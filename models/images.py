"""Any image file as the one picture that people and models both see: upright, opaque, 8-bit sRGB."""

import io
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from PIL import ExifTags, Image, ImageCms, ImageOps, UnidentifiedImageError

from redmark.models.errors import RedmarkError, describe
from redmark.models.image_metadata import without_long_texts

MAX_PIXELS = 80_000_000
MAX_FILE_BYTES = 256 * 2**20
BROWSER_FORMATS = {"PNG": "png", "JPEG": "jpg", "WEBP": "webp"}
# Left out: formats that Pillow hands to another program, such as EPS.
FORMATS = (*BROWSER_FORMATS, "AVIF", "GIF", "BMP", "TIFF", "JPEG2000", "PPM", "TGA", "ICO", "PSD", "QOI")


def read_bytes(path: Path) -> bytes:
    try:
        if not path.is_file():
            raise RedmarkError(f"There is no image file {path.name}.")
        if path.stat().st_size > MAX_FILE_BYTES:
            raise RedmarkError(f"{path.name} is larger than the limit of {MAX_FILE_BYTES >> 20} MB.")
        return path.read_bytes()
    except OSError as error:
        raise RedmarkError(f"{path.name} cannot be read: {error.strerror}.") from error


class _PixelBudget:
    """Threads decode small pictures side by side, and large ones in turn."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._in_use = 0

    @contextmanager
    def spending(self, pixels: int) -> Iterator[None]:
        with self._changed:
            self._changed.wait_for(lambda: self._in_use + pixels <= MAX_PIXELS)
            self._in_use += pixels
        try:
            yield
        finally:
            with self._changed:
                self._in_use -= pixels
                self._changed.notify_all()


_DECODING = _PixelBudget()


@contextmanager
def opened(data: bytes, name: str, max_pixels: int = MAX_PIXELS) -> Iterator[Image.Image]:
    """The file with only its header read. Whatever decoding raises inside the block becomes one sentence.

    The block may wait for other threads' blocks, so open no other picture inside it.
    """
    too_large = f"{name} has more than the limit of {max_pixels // 10**6} million pixels."
    try:
        image = Image.open(io.BytesIO(without_long_texts(data)), formats=FORMATS)
        if image.width * image.height > max_pixels:
            raise RedmarkError(too_large)
        with _DECODING.spending(image.width * image.height), closing(image):
            yield image
    except UnidentifiedImageError as error:
        raise RedmarkError(f"{name} is not an image.") from error
    except Image.DecompressionBombError as error:
        raise RedmarkError(too_large) from error
    except (OSError, SyntaxError, ValueError, EOFError, ImageCms.PyCMSError) as error:
        raise RedmarkError(f"{name} is a damaged image: {describe(error)}.") from error


def _foreign_profile(image: Image.Image) -> ImageCms.ImageCmsProfile | None:
    """The embedded colour profile, unless it is sRGB, unreadable or for another colour space: browsers skip those."""
    try:
        profile = ImageCms.ImageCmsProfile(io.BytesIO(image.info["icc_profile"]))
    except (KeyError, TypeError, OSError):
        return None
    colour_space = {"L": "GRAY", "LA": "GRAY", "CMYK": "CMYK"}.get(image.mode, "RGB")
    if profile.profile.xcolor_space.strip() != colour_space:
        return None
    is_srgb = (profile.profile.profile_description or "").startswith("sRGB")
    return None if is_srgb else profile


def is_plain(image: Image.Image) -> bool:
    """Whether a browser and every image library would decode this file to the same picture."""
    return (
        image.format in BROWSER_FORMATS
        and image.mode == "RGB"
        and not image.has_transparency_data
        and not getattr(image, "is_animated", False)
        # The base method reads the header alone; PNG's own decodes every pixel first.
        and Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1) == 1
        and _foreign_profile(image) is None
    )


def upright(image: Image.Image) -> Image.Image:
    """Always a new image. A large one is copied as seldom as can be."""
    original = image
    profile = _foreign_profile(image)
    image.load()  # a PNG may have its EXIF after the pixels
    if image.getexif().get(ExifTags.Base.Orientation, 1) != 1:
        image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I"):  # 16 bits a sample, which convert() would clip to white
        image = image.convert("I").point(lambda value: value / 257)
    alpha = None
    if image.has_transparency_data:
        alpha = (image if "A" in image.getbands() else image.convert("RGBA")).getchannel("A")
    if profile:
        colours = image.convert({"LA": "L", "L": "L", "CMYK": "CMYK"}.get(image.mode, "RGB"))
        image = ImageCms.profileToProfile(colours, profile, ImageCms.createProfile("sRGB"), outputMode="RGB") or image
    if image.mode != "RGB" or image is original:
        image = image.convert("RGB")
    if alpha:
        image.paste("white", mask=ImageOps.invert(alpha))
    image.info = {}
    return image


def load_image(path: Path) -> Image.Image:
    with opened(read_bytes(path), path.name) as image:
        return upright(image)


def png_bytes(image: Image.Image) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, "PNG", compress_level=1)
    return buffer.getvalue()
