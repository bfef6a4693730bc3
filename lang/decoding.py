"""Turn the bytes of a user's file into text. Programs, tables and JSON are all read this way."""

from __future__ import annotations

import codecs
import json


def text_of(data: bytes) -> str:
    """Decode UTF-8, UTF-16 or UTF-32, with or without a byte order mark, or else Windows-1252.

    Every line of the result ends in LF.
    """
    if data in (b"", codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
        return ""  # the library would take an empty result for a failure, and log a warning
    # UnicodeDammit takes the first encoding that fits. Libraries that guess by statistics misread
    # short files.
    from bs4.dammit import UnicodeDammit

    # UTF-32 goes first, since text in another encoding is never valid UTF-32. Latin-1 goes last, to
    # take the five bytes that Windows-1252 leaves undefined.
    encodings = ["utf-32-le", "utf-32-be", json.detect_encoding(data), "windows-1252", "latin-1"]
    text = UnicodeDammit(data, user_encodings=encodings).unicode_markup or ""
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
