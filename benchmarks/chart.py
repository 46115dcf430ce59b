"""Draw docs/performance.png from the tables in docs/performance.md."""

import re
from pathlib import Path

import matplotlib.pyplot as plt

PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
TARGETS = {"At a boundary": 20, "From cold": 2}


def leads(title: str) -> dict[str, float]:
    """For each input, how many times as long PyFIM takes."""
    section = PAGE.read_text("utf-8").split(f"## {title}\n")[1].split("\n## ")[0]
    rows = re.findall(r"^\| (.+?) \| [\d,]+ \| [\d,.]+ \| ([\d.]+)× \|", section, re.MULTILINE)
    return {name: float(lead) for name, lead in rows}


def main() -> None:
    figure, panels = plt.subplots(1, 2, figsize=(11, 5), layout="constrained")
    for panel, (title, target) in zip(panels, TARGETS.items(), strict=True):
        found = leads(title)
        colours = ["#7fc6c4" if name.endswith("*") else "#0b8080" for name in found]
        bars = panel.barh(list(found), list(found.values()), color=colours)
        panel.bar_label(bars, fmt="%.3g×", padding=3, fontsize=8)
        panel.axvline(1, color="black", linewidth=0.8)
        panel.axvline(target, color="grey", linewidth=0.8, linestyle="--")
        panel.set(title=title, xlabel="PyFIM's time ÷ ruletide's (dashed: the aim; *: held out)")
        panel.margins(x=0.12)
        panel.invert_yaxis()
        panel.tick_params(labelsize=8)
        panel.spines[["top", "right"]].set_visible(False)
    figure.savefig(PAGE.with_suffix(".png"), dpi=100)


if __name__ == "__main__":
    main()
