"""Draws demo.svg from the screen of a real run: python -m docs.images.capture_demo"""

import contextlib
import itertools
import re
import sys
from pathlib import Path

import pexpect
import pyte
from rich.console import CONSOLE_SVG_FORMAT, Console
from rich.style import Style
from rich.text import Text

ROWS, COLUMNS = 24, 76


def capture() -> pyte.Screen:
    """The screen once the long window is full, and the short one holds the checkout's bad spell."""
    screen = pyte.Screen(COLUMNS, ROWS)
    stream = pyte.ByteStream(screen)
    arguments = ["-m", "worker", "demo"]
    with pexpect.spawn(sys.executable, arguments, dimensions=(ROWS, COLUMNS)) as demo:
        stream.feed(b"$ twostack demo\r\n")
        seen: set[str] = set()
        times: list[str] = []
        while len(seen) < 55 or sum(time.endswith(":12") for time in times) < 14:
            # A frame comes in pieces, and is whole when a pause follows.
            with contextlib.suppress(pexpect.TIMEOUT):
                while True:
                    stream.feed(demo.read_nonblocking(1 << 16, timeout=0.2))
            times = re.findall(r"\d\d:\d\d:\d\d", "\n".join(screen.display))
            seen.update(times)
    return screen


def style_of(cell: pyte.screens.Char) -> Style:
    # Blanks differ, so that each word is placed by itself and columns line up in any font.
    return Style(color=cell.fg, bold=cell.bold, dim=cell.data == " ")


def draw(screen: pyte.Screen) -> str:
    console = Console(record=True, width=COLUMNS)
    for row in range(screen.cursor.y + 1):
        cells = (screen.buffer[row][column] for column in range(COLUMNS))
        runs = itertools.groupby(cells, style_of)
        console.print(Text.assemble(*(("".join(c.data for c in run), look) for look, run in runs)))
    # Rich's template would have the reader's browser download a font.
    template = re.sub(r"@font-face {{.*?}}\s*", "", CONSOLE_SVG_FORMAT, flags=re.DOTALL)
    return console.export_svg(title="twostack", code_format=template, unique_id="demo")


if __name__ == "__main__":
    Path(__file__).with_name("demo.svg").write_text(draw(capture()))
