"""Lays a report out in headless Chromium: check_page.py PAGE TEXT..., which it must show."""

import html
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

# The page allows no script, so it is measured from outside, in a frame.
PROBE = """<!DOCTYPE html><iframe width="1100" height="800" src="%s"></iframe><pre></pre><script>
onload = () => {
  const page = frames[0].document, all = query => [...page.querySelectorAll(query)];
  const sticksOut = (part, svg) => {
    const a = part.getBoundingClientRect(), b = svg.getBoundingClientRect();
    return a.left < b.left - 1 || a.right > b.right + 1 || a.top < b.top - 1 ||
           a.bottom > b.bottom + 1;
  };
  document.querySelector("pre").textContent = JSON.stringify({
    tags: [...new Set(all("*").map(element => element.localName))],
    links: all("[src], [href]").length + frames[0].performance.getEntriesByType("resource").length,
    pictures: Object.fromEntries(all("svg").map(svg => [svg.id, svg.childElementCount])),
    clipped: all("svg > *").filter(e => sticksOut(e, e.parentNode)).map(e => e.outerHTML),
    colours: new Set(all("#tiles rect").map(tile => getComputedStyle(tile).fill)).size,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    text: page.body.innerText});
};
</script>"""
TAGS = """html head meta style title body h1 h2 p ul ol li code div table tbody tr th td details
summary svg rect text polyline polygon circle""".split()
PICTURES = {"strategies", "device-sweep", "bandwidth-sweep", "timeline", "memory", "tiles"}

page = Path(sys.argv[1]).resolve()
assert page.stat().st_size < 2_000_000, page.stat().st_size
with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
    probe = Path(folder, "probe.html")
    probe.write_text(PROBE % page.as_uri())
    flags = [
        "--headless",
        "--no-sandbox",
        "--disable-gpu",
        "--disable-background-networking",
        "--host-resolver-rules=MAP * ~NOTFOUND",
        "--allow-file-access-from-files",
        f"--user-data-dir={folder}/profile",
    ]
    command = ["chromium", *flags, "--dump-dom", probe.as_uri()]
    dom = subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL, timeout=120)
found = json.loads(html.unescape(re.search(r"<pre>(.*?)</pre>", dom, re.S)[1]))

assert set(found["tags"]) <= set(TAGS), found["tags"]
assert found["links"] == 0, "the page refers to another file"
assert set(found["pictures"]) == PICTURES, found["pictures"]
assert min(found["pictures"].values()) > 10, found["pictures"]
assert not found["clipped"], found["clipped"]
assert found["colours"] > 4, found["colours"]
assert found["overflow"] <= 0, "the page is wider than the window"
for text in sys.argv[2:]:
    assert text in found["text"], text
