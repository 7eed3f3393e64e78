"""The ICC profile of a JPEG XL's decoded samples."""

import ctypes
import importlib

import imagecodecs

COLOUR_EVENT, OF_THE_SAMPLES = 0x100, 1
LARGEST = 2**26


def profile_of(data: bytes) -> bytes | None:
    if info := getattr(imagecodecs, "jpegxl_info", None):  # Its releases for Python 3.11 lack it.
        return info(data)["iccprofile"]
    return _from_libjxl(data)


def _from_libjxl(data: bytes) -> bytes | None:
    """From the copy that imagecodecs loads. None where that is hidden, as on Windows."""
    library = ctypes.CDLL(importlib.import_module("imagecodecs._jpegxl").__file__)
    if not hasattr(library, "JxlDecoderCreate") or library.JxlDecoderVersion() < 9000:
        return None
    library.JxlDecoderCreate.restype = ctypes.c_void_p
    decoder, size = ctypes.c_void_p(library.JxlDecoderCreate(None)), ctypes.c_size_t()
    try:
        library.JxlDecoderSubscribeEvents(decoder, COLOUR_EVENT)
        library.JxlDecoderSetInput(decoder, data, ctypes.c_size_t(len(data)))
        if library.JxlDecoderProcessInput(decoder) != COLOUR_EVENT:
            raise ValueError("its colour profile cannot be read")
        library.JxlDecoderGetICCProfileSize(decoder, OF_THE_SAMPLES, ctypes.byref(size))
        profile = ctypes.create_string_buffer(size.value if size.value < LARGEST else 0)
        failed = library.JxlDecoderGetColorAsICCProfile(
            decoder, OF_THE_SAMPLES, profile, ctypes.c_size_t(len(profile))
        )
        return None if failed else profile.raw
    finally:
        library.JxlDecoderDestroy(decoder)
