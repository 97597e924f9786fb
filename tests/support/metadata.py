"""Images that carry metadata, as generators and cameras save them."""

import hashlib
import io
import json

from PIL import ExifTags, Image, PngImagePlugin
from sqlalchemy import insert

from redmark.storage import tables
from tests.support.data import noise

SECRET = "sk-never-share-this"


def png_with(texts, *, seed=0, packed=False):
    info = PngImagePlugin.PngInfo()
    for key, text in texts.items():
        info.add_text(key, text if isinstance(text, str) else json.dumps(text), zip=packed)
    noise(seed=seed).save(buffer := io.BytesIO(), "PNG", pnginfo=info)
    return buffer.getvalue()


def with_secrets(kind, seed=0, **options):
    """The secret is in every place that the format has for one, and after the file's end."""
    exif = Image.Exif()
    exif[ExifTags.Base.Make] = SECRET
    info = PngImagePlugin.PngInfo()
    info.add_text("workflow", SECRET)
    info.add_itxt("note", SECRET)
    places = {"exif": exif, "xmp": SECRET.encode(), "comment": SECRET, "pnginfo": info, "icc_profile": SECRET.encode()}
    noise(seed=seed).save(buffer := io.BytesIO(), kind, **places, **options)
    return buffer.getvalue() + SECRET.encode()


def stored_with_metadata(workspace, kind, seed=0):
    """Stores a file byte for byte, as release 0.1.0 did. Returns its name."""
    data = with_secrets(kind, seed)
    sha256 = hashlib.sha256(data).hexdigest()
    name = f"{sha256}.{kind.lower().replace('jpeg', 'jpg')}"
    workspace.images.put_back(name, data)
    with workspace.write() as connection:
        connection.execute(insert(tables.images).values(source_sha256=sha256, name=name, width=64, height=48))
    return name
