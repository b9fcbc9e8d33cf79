"""Answers the harness's question of which cases a problem file has; bench/problem/problem_list.cc asks."""

import json
import os
import sys
from typing import Any

from .. import user_files
from ..channel import is_out_of_memory
from ..provider import reason_of
from . import shrinking, stored_values
from .formats import NoProblem, name_of, open_problem
from .instance import Instance
from .problem import Problem, Variant, size_from
from .rehearsal import Rehearsal


def _text_of(value: Any) -> str:
    if isinstance(value, list | tuple):
        return "(" + ",".join(map(_text_of, value)) + ")"
    return str(value)


def _refusal(error: BaseException) -> dict[str, Any]:
    status = "skipped" if is_out_of_memory(error) else "error"
    status = "unsupported" if isinstance(error, NotImplementedError) else status
    return {"status": status, "reason": reason_of(user_files.explained(error))}


class _Survey:
    def __init__(self, problem: Problem, question: dict[str, Any]) -> None:
        self.problem, self.question = problem, question
        settings = question["settings"].items()
        self.files = {k: text for k, text in settings if stored_values.names_file(text)}
        sizes = {k: size_from(text) for k, text in settings if k not in self.files}
        self.sizes = {k: value for k, value in sizes.items() if k in problem.size_names()}
        self.known = problem.size_names()

    def _rehearse(self, variant: Variant, device: str) -> Rehearsal:
        facts = {
            "path": self.problem.path,
            "variant": variant,
            "asked_dtype": self.question["dtype"],
        }
        rehearsal = Rehearsal(Instance(facts | {"files": self.files}), device)
        rehearsal.forward()
        return rehearsal

    def _first(self, variant: Variant) -> Rehearsal:
        """A problem that may not fit the machine is tried without values."""
        if "torch" in sys.modules and (self.problem.is_large or self.question["shrink"]):
            try:
                return self._rehearse(variant, "meta")
            except Exception:
                pass  # it may need values, and if it is at fault, the real call says how
        return self._rehearse(variant, self.question["device"])

    def _shrunk(self, variant: Variant, device: str) -> tuple[Variant, dict[str, Any]]:
        """And the sizes that it had."""
        own = {k: v for k, v in self.problem.shrinkable(variant).items() if k not in self.sizes}

        def with_sizes(sizes: dict[str, Any]) -> Variant:
            changed = {name: size for name, size in sizes.items() if size != own[name]}
            return variant | {"sizes": variant["sizes"] | changed}

        def cost_of(sizes: dict[str, Any]) -> tuple[int, int]:
            rehearsal = self._rehearse(with_sizes(sizes), device)
            if any(0 in result.shape for result in rehearsal.results):
                raise ValueError("nothing is left")
            return rehearsal.bytes(), rehearsal.flops

        sizes = shrinking.shrink(own, cost_of, self.question["shrink"])
        return with_sizes(sizes), {name: size for name, size in own.items() if size != sizes[name]}

    def case_of(self, variant: Variant) -> dict[str, Any]:
        case: dict[str, Any] = {"dtype": self.question["dtype"] or "float32"}
        try:
            rehearsal = self._first(variant)
            if self.question["shrink"]:
                variant, before = self._shrunk(variant, rehearsal.device)
                if before:
                    case["shrunk_from"] = ",".join(f"{k}={_text_of(v)}" for k, v in before.items())
                    rehearsal = self._rehearse(variant, rehearsal.device)
            self.known += [name for name in rehearsal.tensors if name in self.files]
            passes = self.question["passes"] or ("forward" if self.problem.forward_only else "both")
            rehearsal.describe(passes != "forward")
            case |= self._description(rehearsal) | {"forward_only": passes == "forward"}
        except (Exception, SystemExit) as error:
            self.known += self.files
            case |= _refusal(error)
        stored = variant.get("stored", {}) | {
            k: v for k, v in self.files.items() if k in self.known
        }
        named = variant["sizes"] | {k: os.path.basename(v) for k, v in stored.items()}
        return case | {"sizes": [[name, _text_of(value)] for name, value in named.items()]}

    def _description(self, rehearsal: Rehearsal) -> dict[str, Any]:
        facts, nodes = rehearsal.facts, zip(rehearsal.drawn.names, rehearsal.drawn.tree)
        return {
            "dtype": facts["dtype"],
            "inputs": facts["inputs"],
            "outputs": facts["outputs"],
            "numbers": [[name, _number(node)] for name, node in nodes if _number(node)],
            "flops": rehearsal.flops,
            "backward_flops": rehearsal.backward_flops,
            "largest_bytes": rehearsal.largest_bytes,
            "is_random": rehearsal.is_random,
            "notes": rehearsal.notes,
            "facts": json.dumps(facts),
        }


def _number(node: dict[str, Any]) -> str:
    """As a plug-in or an operator takes it, or nothing if the argument is no such thing."""
    if members := node.get("tuple", node.get("list")):
        texts = list(map(_number, members))
        return "(" + ",".join(texts) + ")" if all(texts) else ""
    value = node.get("value", "")
    return str(value).lower() if isinstance(value, bool) else str(value)


def survey(question: dict[str, Any]) -> dict[str, Any]:
    answer: dict[str, Any] = {"name": name_of(question["path"]), "sides": [], "operator": ""}
    try:
        problem = open_problem(question["path"])
        answer.update(name=problem.name, sides=list(problem.sides), operator=problem.operator)
        own = _Survey(problem, question)
        variants = problem.variants(own.sizes, question["workloads"])
        distinct = {json.dumps(variant, sort_keys=True): variant for variant in variants}
        cases = [own.case_of(variant) for variant in distinct.values()]
        return answer | {"cases": cases, "keys": list(dict.fromkeys(own.known))}
    except NoProblem as error:
        return {"no_problem": str(error)}
    except (Exception, SystemExit) as error:
        case = _refusal(error)
        case.update(dtype=question["dtype"] or "float32", sizes=[])
        return answer | {"cases": [case], "keys": list(question["settings"])}
