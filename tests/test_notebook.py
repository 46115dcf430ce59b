"""The notebook in the manual runs in a Jupyter kernel, and shows what it says."""

from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOK = Path(__file__).parents[1] / "docs/exploring.ipynb"
PLOTLY = "application/vnd.plotly.v1+json"


def test_it_is_committed_without_outputs():
    assert not any(cell.get("outputs") for cell in nbformat.read(NOTEBOOK, 4).cells)


@pytest.mark.slow
def test_it_goes_from_a_data_frame_to_findings_receipts_a_trend_and_plots(tmp_path, monkeypatch):
    for name in "IPYTHONDIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR":
        monkeypatch.setenv(name, str(tmp_path))
    notebook = nbformat.read(NOTEBOOK, 4)
    check = "receipts.to_parquet('receipts.parquet')\nlen(receipts) == finding.count > 0"
    notebook.cells.append(nbformat.v4.new_code_cell(check))
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    shown = {
        cell.source.splitlines()[-1]: output["data"]
        for cell in notebook.cells
        for output in cell.get("outputs", ())
        if "data" in output
    }
    assert shown["len(receipts) == finding.count > 0"]["text/plain"] == "True"
    assert "macaron" in shown["snapshot.findings"]["text/html"]
    assert "marshmallows" in shown["receipts"]["text/html"]
    assert "scone" in shown['refined.refine(containing="scone")']["text/html"]
    confidence = shown["trend.plot()"][PLOTLY]["data"][0]["y"]
    assert max(confidence[:14]) < min(confidence[14:])
    assert sum(PLOTLY in data for data in shown.values()) == 4
    assert "linked" in [*shown.values()][-2]["text/html"]
