# SPDX-License-Identifier: GPL-2.0
"""usage: rust-project.py BUILD

Adds the modules' crates to BUILD/rust-project.json. Kbuild's own file has the kernel's crates, but
knows only modules of one. Ours are read from the commands that built them.
"""

import json
import re
import sys
from pathlib import Path


def main(build: Path) -> None:
    project_file = build / "rust-project.json"
    project = json.loads(project_file.read_text())
    crates = project["crates"]
    kernels = {crate["display_name"]: index for index, crate in enumerate(crates)}
    prelude = ("core", "kernel", "pin_init", "zerocopy", "zerocopy_derive")

    for module in sorted(build.glob("crates/*")):
        commands = [path.read_text().partition("\n")[0] for path in sorted(module.glob(".*.o.cmd"))]
        roots = (re.search(r"--crate-name (\w+).* (/\S+/lib\.rs)", command) for command in commands)
        ours = {found[1]: found for found in roots if found}
        indexes = kernels | {name: len(crates) + offset for offset, name in enumerate(ours)}
        for name, found in ours.items():
            needs = [*prelude, *re.findall(r"--extern (\w+)=", found[0])]
            crate = {
                "display_name": name,
                "root_module": str(Path(found[2]).resolve()),
                "edition": "2021",
                "is_workspace_member": True,
                "cfg": [*crates[kernels["kernel"]]["cfg"], "MODULE"],
                "deps": [{"crate": indexes[need], "name": need} for need in needs],
                "env": {"RUST_MODFILE": module.name, "BINDINGS_RS": str(module.resolve() / f"{name}.rs")},
            }
            crates.append(crate)
    project_file.write_text(json.dumps(project, indent=1))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
