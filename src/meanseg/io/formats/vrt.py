"""GDAL's virtual rasters, held to mosaics and band stacks of local picture files."""

from __future__ import annotations

from pathlib import Path
from xml.etree import ElementTree

from meanseg.errors import InputError
from meanseg.io.formats import open_file, pillow, sniff
from meanseg.io.formats.gdal import DRIVERS
from meanseg.io.formats.guard import decoding

_MOST_NESTED = 3
_OTHER_FILES = ("sourcefilename", "sourcedataset")
_NOT_NEEDED = ("openoptions", "overview", "overviewlist")


def checked_xml(path: Path, depth: int = 0) -> str:
    """The VRT with each source checked, and bound to the driver of its format.

    GDAL takes an attribute for an element, and ignores case, so the checks do too.
    """
    with open_file(path) as stream:
        root = ElementTree.parse(stream).getroot()
    for element in root.iter():
        element[:] = [child for child in element if child.tag.lower() not in _NOT_NEEDED]
        for name, value in [(element.tag, element.text), *element.items()]:
            if name.lower() == "subclass" and value != "VRTSourcedRasterBand":
                raise InputError(f"a VRT with a {value} is not supported: run gdal_translate on it")
        if any(name.lower() in _OTHER_FILES + _NOT_NEEDED for name in element.attrib):
            raise InputError("the VRT names a source in an attribute")
        if element.tag.lower() in _OTHER_FILES:
            flags = {name.lower(): value for name, value in element.items()}
            folder = path.parent if flags.get("relativetovrt", "0") != "0" else Path.cwd()
            name = (element.text or "").strip()
            element.clear()
            try:
                element.text = _source(folder / name, depth)
            except InputError as error:
                raise InputError(f"its source {name}: {error}") from error
    return ElementTree.tostring(root, encoding="unicode")


def _source(path: Path, depth: int) -> str:
    """What GDAL is to open in place of a source."""
    if "?" in str(path) or str(path).startswith("/vsi") or not path.is_file():
        raise InputError("no such local file")
    with decoding(), open_file(path) as stream:
        kind = sniff(stream)
        if kind is None and path.suffix.lower() == ".vrt":
            if depth == _MOST_NESTED:
                raise InputError("VRTs are nested too deeply")
            return checked_xml(path, depth + 1)
        kind = kind or pillow.open_image(stream).format
    if kind not in DRIVERS:
        raise InputError(f"{kind} is not supported in a VRT")
    # A file can name any other as its overviews.
    return f"vrt://{path}?if={DRIVERS[kind]}&oo=OVERVIEW_LEVEL=NONE"
