"""The ICC profile of a JPEG XL's decoded samples, asked of the libjxl that imagecodecs loads."""

import ctypes
import importlib

COLOUR_EVENT, OF_THE_SAMPLES = 0x100, 1
LARGEST = 2**26


def profile_of(data: bytes) -> bytes | None:
    """None where the library's functions are hidden, as on Windows."""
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
