"""New OME-XML, for planes that come without any."""

import re
from collections.abc import Mapping
from xml.etree.ElementTree import Element, SubElement, tostring

from bksvd_cli.files.formats.tiff.ome import STEPS, TYPES
from bksvd_cli.files.hyperstacks import Hyperstack, hyperstacks
from bksvd_cli.files.planes import Output

NAMESPACE = "http://www.openmicroscopy.org/Schemas/OME/2016-06"
_NOT_IN_XML = re.compile("[^\t\n\r -\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def _add(parent: Element, tag: str, text: str = "", **attributes: object) -> Element:
    stated = {key: _NOT_IN_XML.sub(" ", str(v)) for key, v in attributes.items() if v != ""}
    element = SubElement(parent, tag, stated)
    element.text = _NOT_IN_XML.sub(" ", text) or None
    return element


def new_xml(output: Output, pages: Mapping[int, int], caption: str) -> bytes:
    """`pages` gives each plane's place in the file. Sizes are in OME's default units."""
    root, original = Element("OME", xmlns=NAMESPACE), output.metadata.acquisition
    for number, stack in enumerate(hyperstacks(output)):
        image = _add(root, "Image", ID=f"Image:{number}", Name=stack.scene.name)
        if caption:
            _add(image, "Description", caption)
        _add_pixels(image, number, stack, pages)
        if original:
            _add(image, "AnnotationRef", ID="Annotation:0")
    if original:
        note = _add(_add(root, "StructuredAnnotations"), "CommentAnnotation", ID="Annotation:0")
        _add(note, "Description", "The microscope's own record of the acquisition")
        _add(note, "Value", original)
    # The description is a tag of ASCII, so other characters are written as references.
    return b'<?xml version="1.0" encoding="UTF-8"?>' + tostring(root, "us-ascii")


def _add_pixels(image: Element, number: int, stack: Hyperstack, pages: Mapping[int, int]) -> None:
    layout, (times, channels, depths) = stack.layout, stack.sizes
    samples = layout.channels + layout.alphas
    pixels = _add(
        image, "Pixels", ID=f"Pixels:{number}", DimensionOrder="XYCZT",
        Type="bit" if layout.top == 1 else TYPES.get(layout.dtype.name, layout.dtype.name),
        SizeX=layout.width, SizeY=layout.height, SizeC=channels * samples, SizeZ=depths,
        SizeT=times, **{STEPS[axis]: f"{step:.12g}" for axis, step in stack.scene.spacing},
    )  # fmt: skip
    for channel, names in enumerate(stack.names):
        name = f"Channel:{number}:{channel}"
        _add(pixels, "Channel", ID=name, Name=", ".join(names), SamplesPerPixel=samples)
    for plane, (t, c, z) in sorted(stack.positions.items()):
        _add(pixels, "TiffData", IFD=pages[plane], PlaneCount=1, FirstT=t, FirstC=c, FirstZ=z)
