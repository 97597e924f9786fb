import io

import numpy as np
import pytest
from PIL import Image, ImageCms

from redmark.models.errors import RedmarkError
from redmark.models.images import load_image
from redmark.storage.image_store import ImageStore
from tests.support.data import SHARED, needs_shared, noise

_UNDO = {2: [0], 3: [3], 4: [1], 5: [5], 6: [2], 7: [6], 8: [4]}  # Image.Transpose, from upright to stored


def stored(tmp_path, image, name, **options):
    image.save(tmp_path / name, **options)
    store = ImageStore(tmp_path / "images")
    kept = store.add_path(tmp_path / name)
    with Image.open(store.path(kept.name)) as plain:  # as any other program would open it
        assert (plain.mode, plain.size) == ("RGB", kept[1:])
        assert np.array_equal(plain, load_image(tmp_path / name))
        return np.asarray(plain).astype(int)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("name", ["a.png", "a.webp", "a.tiff"])
def test_every_orientation_is_stored_upright(tmp_path, orientation, name):
    turned, exif = noise(), Image.Exif()
    for method in _UNDO.get(orientation, []):
        turned = turned.transpose(method)
    exif[0x0112] = orientation
    assert np.array_equal(stored(tmp_path, turned, name, exif=exif, lossless=True), noise())


@needs_shared
def test_the_exif_samples_show_one_scene(tmp_path):
    store = ImageStore(tmp_path)
    scenes = [store.load(store.add_path(path).name) for path in sorted((SHARED / "exif").glob("*.jpg"))]
    assert {scene.size for scene in scenes} == {(1800, 1200)}
    corners = [np.asarray(scene.crop((0, 0, 300, 200)), float) for scene in scenes]
    assert max(np.abs(corner - corners[0]).mean() for corner in corners) < 3


def test_alpha_palettes_cmyk_and_16_bits(tmp_path):
    assert stored(tmp_path, Image.new("RGBA", (4, 4), (255, 0, 0, 0)), "clear.png")[0, 0].tolist() == [255, 255, 255]
    assert stored(tmp_path, Image.new("RGB", (4, 4), "blue").convert("P"), "p.gif")[0, 0].tolist() == [0, 0, 255]
    assert stored(tmp_path, Image.new("CMYK", (8, 8), (255, 0, 0, 0)), "c.jpg")[0, 0].tolist() == [0, 255, 255]
    assert stored(tmp_path, Image.new("I;16", (4, 4), 257 * 100), "deep.png")[0, 0].tolist() == [100] * 3


def test_a_colour_profile_is_applied(tmp_path):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"----").replace(b"bXYZ", b"rXYZ").replace(b"----", b"bXYZ")
    swapped = swapped.replace("sRGB".encode("utf-16-be"), "xBGR".encode("utf-16-be"))
    red = Image.new("RGB", (4, 4), "red")
    assert stored(tmp_path, red, "plain.png", icc_profile=srgb)[0, 0].tolist() == [255, 0, 0]
    assert np.abs(stored(tmp_path, red, "odd.png", icc_profile=swapped)[0, 0] - [0, 0, 255]).max() <= 2


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "WEBP"])
def test_a_cut_file_is_refused(tmp_path, kind):
    noise((300, 300)).save(data := io.BytesIO(), kind)
    (tmp_path / "cut").write_bytes(data.getvalue()[:-900])
    with pytest.raises(RedmarkError, match=r"cut is (a damaged|not an) image"):
        ImageStore(tmp_path / "images").add_path(tmp_path / "cut")


@pytest.mark.parametrize("side", [10_000, 20_000])
@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_too_many_pixels_are_refused_from_the_header(tmp_path, side):
    Image.new("1", (side, side)).save(tmp_path / "huge.png")
    with pytest.raises(RedmarkError, match="80 million pixels"):
        load_image(tmp_path / "huge.png")
