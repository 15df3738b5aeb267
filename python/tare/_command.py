"""The rest of `tare compile MODEL.pt2`, once the command has checked its usage."""

import sys
import warnings

from tare._compile import compile
from tare._error import Error


def compile_program(source: str, path: str, target: str, convolution: str, *ranges: str) -> None:
    """`convolution` is "winograd" or "direct". Each of `ranges` is NAME:MIN:MAX."""
    dims = {name: (int(low), int(high)) for name, low, high in (text.rsplit(":", 2) for text in ranges)}
    with warnings.catch_warnings(record=True) as caught:
        try:
            compile(source, path, dims=dims, target=target, winograd=convolution == "winograd")
        except Error as error:
            sys.exit(f"tare: {error}")
    for warning in caught:
        if warning.filename == __file__:
            print(f"tare: warning: {warning.message}", file=sys.stderr)
