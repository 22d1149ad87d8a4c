"""An evaluation as one HTML file, with no script and no outside request."""

from base64 import b64encode
from collections.abc import Sequence
from io import BytesIO
from pathlib import Path
from typing import Any

from jinja2 import Template
from matplotlib import rc_context
from matplotlib.figure import Figure

from oncue.learner.scoring.metrics import TITLES, in_words

Results = Sequence[dict[str, Any]]
_MOST_TOOLS = 40


def render(results: Results, source: str) -> str:
    template = Template(Path(__file__).with_name("report.html").read_text(encoding="utf-8"), autoescape=True)
    tools = list(dict.fromkeys(tool for result in results for tool in result["per_tool"]))
    with rc_context({"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False, "font.size": 9}):
        plots = {"metrics": _image(_metrics(results)), "tools": _image(_tools(results, tools[:_MOST_TOOLS]))}
    return str(
        template.render(results=results, source=source, titles=TITLES, in_words=in_words, tools=tools, plots=plots)
    )


def _metrics(results: Results) -> Figure:
    names = list(results[0]["metrics"])
    rows = -(-len(names) // 3)
    figure = Figure((10, rows * (0.8 + 0.25 * len(results))), layout="constrained")
    panels = figure.subplots(rows, 3, sharey=True, squeeze=False).flatten()
    for panel, name in zip(panels, names, strict=False):
        for place, result in enumerate(results):
            if (one := result["metrics"][name])["value"] is not None:
                panel.plot([one["low"], one["high"]], [place, place], color=f"C{place}")
                panel.plot(one["value"], place, "o", color=f"C{place}")
        panel.set(title=TITLES[name], ylim=(len(results) - 0.5, -0.5))
        panel.set_yticks(range(len(results)), [result["policy"] for result in results])
        panel.grid(axis="x", alpha=0.3)
    for panel in panels[len(names) :]:
        panel.set_axis_off()
    return figure


def _tools(results: Results, tools: Sequence[str]) -> Figure:
    figure = Figure((10, 1.2 + 0.22 * len(tools)), layout="constrained")
    for panel, kind in zip(figure.subplots(1, 2, sharey=True), ("tool", "exact"), strict=True):
        for result in results:
            scores = [result["per_tool"].get(tool, {}).get(kind, {}).get("f1", 0) for tool in tools]
            panel.plot(scores, range(len(tools)), "o", alpha=0.7, label=result["policy"])
        panel.set(title=TITLES[f"{kind}_f1"], xlim=(-0.03, 1.03), ylim=(len(tools), -1))
        panel.set_yticks(range(len(tools)), tools)
        panel.grid(alpha=0.3)
    figure.legend(*panel.get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False)
    return figure


def _image(figure: Figure) -> str:
    figure.savefig(file := BytesIO(), format="svg", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{b64encode(file.getvalue()).decode()}"
