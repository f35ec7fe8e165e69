"""Compares the API of the `veilsum` library with `crates/cli/api.txt`, or with `--write` records it there.

The library re-exports items of other crates. Only rustdoc's pages follow such exports, so this reads those: run
`cargo doc --workspace --no-deps` first. A signature that names a type of ours which is not exported is left out, as it
is not promised.
"""

import argparse
import difflib
import html
import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
RECORD = ROOT / "crates/cli/api.txt"
DECLARATION = re.compile(r'<pre class="rust item-decl">(.*?)</pre>', re.DOTALL)
HEADER = re.compile(r'<h[34] class="code-header">(.*?)</h[34]>', re.DOTALL)
IMPLEMENTATION = re.compile(r'<h3 class="code-header">(.*?)</h3>', re.DOTALL)
FOLD = re.compile(r"<summary class=\"hideme\">.*?</summary>", re.DOTALL)
TYPE_PAGE = re.compile(r"(?:struct|enum|trait|type)\.(\w+)\.html")


def section(page: str, name: str) -> str:
    """The part of a page from the heading with this id to the next heading."""
    found = re.search(rf'<h2 id="{name}".*?(?=<h2 id="[a-z-]+" class="section-header"|$)', page, re.DOTALL)
    return found[0] if found else ""


def types_in(pages: Path) -> set[str]:
    return {found[1] for path in pages.rglob("*.html") if (found := TYPE_PAGE.fullmatch(path.name))}


def plain(part: str) -> str:
    text = html.unescape(re.sub("<[^>]*>", "", FOLD.sub("", part).replace("<div", " <div")))
    return " ".join(text.split()).replace("( ", "(").replace(", )", ")")


def signatures(page: str, internal: set[str]) -> Iterator[str]:
    """An item's declaration, its own methods, and the traits that it implements."""
    methods = [header for header in HEADER.findall(section(page, "implementations")) if header.startswith("pub")]
    traits = IMPLEMENTATION.findall(section(page, "trait-implementations"))
    yield from map(plain, DECLARATION.findall(page))
    yield from (text for text in map(plain, methods + traits) if internal.isdisjoint(re.findall(r"\w+", text)))


def api(pages: Path) -> list[str]:
    internal = set().union(*map(types_in, pages.parent.glob("veilsum_*"))) - types_in(pages)
    lines = []
    for path in sorted(pages.rglob("*.*.html")):
        name = "::".join([*path.relative_to(pages).parts[:-1], path.stem.split(".")[1]])
        lines += [f"{name}: {signature}" for signature in sorted(signatures(path.read_text(), internal))]
    return lines


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", action="store_true", help="record the API as it is now")
    parser.add_argument(
        "--pages", type=Path, default=ROOT / "target/doc/veilsum", help="rustdoc's pages of the library"
    )
    arguments = parser.parse_args()
    lines = api(arguments.pages)
    if not lines:
        sys.exit(f"there are no pages in {arguments.pages}\n  fix: run cargo doc --workspace --no-deps")
    if arguments.write:
        RECORD.write_text("".join(f"{line}\n" for line in lines))
    elif changes := list(
        difflib.unified_diff(RECORD.read_text().splitlines(), lines, "promised", "now", n=0, lineterm="")
    ):
        print(*changes, sep="\n")
        sys.exit(
            "the library's API has changed\n  fix: undo that, or run this with --write and say why in CHANGELOG.md"
        )


if __name__ == "__main__":
    main()
