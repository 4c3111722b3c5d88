"""Prints a file in another encoding, with the line ends of Windows."""

import sys
from pathlib import Path

text = Path(sys.argv[1]).read_text().replace("\n", "\r\n")
sys.stdout.buffer.write(text.encode(sys.argv[2]))
