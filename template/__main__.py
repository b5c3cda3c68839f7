"""Rewrite both template.json files, and write both import zips to dist/."""

from . import definition, packing

dist = definition.HERE.parent / "dist"
dist.mkdir(exist_ok=True)
for kind in definition.NAMES:
    (definition.HERE / kind / "template.json").write_bytes(definition.text(kind).encode())
    name, content = packing.import_zip(kind)
    (dist / name).write_bytes(content)
    print(f"dist/{name}  {len(content):,} bytes")
