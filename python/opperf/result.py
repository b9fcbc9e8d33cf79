"""What `bench` and `gate` return."""

import html
import json
import os
import tempfile
from pathlib import Path
from typing import Any

from . import _program

_OF_CASE = ("id", "op", "dtype", "ctx", "threads", "cache")
_TIMES = ("median_ns", "mean_ns", "min_ns", "p90_ns", "p99_ns", "compile_ns")
_OF_PASS = ("check", "error_eps", "bytes", "flops", "bound", "of_ceiling", "disturbed", "reason")


class Result:
    """`data` is the document of docs/results.md."""

    def __init__(self, data: dict[str, Any]) -> None:
        self.data = data

    def rows(self) -> list[dict[str, Any]]:
        """One for each case, side and pass. A `ratio` is the side's time over the first side's."""
        comparisons = {
            (c["id"], c["threads"], c["cache"], c["candidate"]["provider"], c["pass"]): c
            for c in self.data.get("comparisons") or []
        }
        rows = []
        for case in self.data["results"]:
            for name in ("forward", "backward"):
                measured = case[name]
                if measured["status"] in ("not_differentiable", "not_asked"):
                    continue
                key = case["id"], case["threads"], case["cache"], case["provider"], name
                comparison = comparisons.get(key, {})
                low, high = comparison.get("ci") or (None, None)
                rows.append(
                    {key: case[key] for key in _OF_CASE}
                    | {"provider": case["provider"], "pass": name, "status": measured["status"]}
                    | {key: measured.get(key) for key in _TIMES}
                    | {"ratio": comparison.get("ratio"), "ratio_low": low, "ratio_high": high}
                    | {"verdict": comparison.get("verdict")}
                    | {key: measured.get(key) for key in _OF_PASS}
                )
        return rows

    def to_pandas(self) -> Any:
        import pandas

        return pandas.DataFrame(self.rows())

    def _report(self, *options: str) -> str:
        with tempfile.TemporaryDirectory() as folder:
            stored = Path(folder, "result.json")
            stored.write_text(json.dumps(self.data))
            return _program.run(["report", str(stored), *options], (0, 1, 3, 4)).stdout

    def save(self, path: str | os.PathLike[str], force: bool = False) -> None:
        """In the format that the extension stands for. Only `force` replaces a file."""
        self._report("-o", os.path.abspath(path), *["--force"] * force)

    def __repr__(self) -> str:
        return self._report("-f", "table").rstrip()

    def _repr_html_(self) -> str:
        """A frame keeps the report's style and scripts apart from the notebook's."""
        style = "width: 100%; height: 560px; border: 0; resize: vertical"
        page = html.escape(self._report("-f", "html"))
        return f'<iframe title="opperf" sandbox="allow-scripts" style="{style}" srcdoc="{page}"></iframe>'
