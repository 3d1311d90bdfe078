#!/usr/bin/env python3
"""An allocator for `regcert allocate --allocator exec:examples/spill_all.py`.

Each variable lives in a slot, and is in a scratch register only for one instruction. A part of a
variable is the same part of its slot. A variable that no move can store is an error.
"""

import json
import sys
from collections.abc import Iterable
from typing import Any

Json = dict[str, Any]
Piece = tuple[str, int, int]
"""A cell, with the first bit and one past the last."""


class Target:
    """Answers questions about the registers and the moves of a target."""

    def __init__(self, target: Json, function: Json) -> None:
        self.cell_widths: dict[str, int] = {it["name"]: it["width"] for it in target["cells"]}
        self.registers = {it["name"]: it["pieces"] for it in target["registers"]}
        self.sets = {it["name"]: it["members"] for it in function.get("sets", [])}
        self.classes: dict[str, Json] = {it["name"]: it for it in target["classes"]}
        self.moves: list[Json] = sorted(target.get("moves", []), key=lambda it: it["width"])

    def list_pieces(self, storage: Json) -> list[Piece]:
        """The pieces of a cell, a register or a set."""
        if "cell" in storage:
            start, end = storage.get("bits", (0, self.cell_widths[storage["cell"]]))
            return [(storage["cell"], start, end)]
        parts = (
            self.sets[storage["set"]] if "set" in storage else self.registers[storage["register"]]
        )
        return [piece for part in parts for piece in self.list_pieces(part)]

    def get_cells(self, register: str) -> set[str]:
        return {piece["cell"] for piece in self.registers[register]}

    def slice_register(self, register: str, offset: int, width: int) -> list[Piece]:
        """The pieces that hold `width` bits of `register`, from bit `offset`."""
        pieces = []
        for cell, start, end in self.list_pieces({"register": register}):
            if offset < end - start and offset + width > 0:
                pieces.append((cell, start + max(offset, 0), min(end, start + offset + width)))
            offset -= end - start
        return pieces

    def find_spill_move(self, end: str, register: str, width: int) -> tuple[Json, str] | None:
        """The narrowest load (`end` is "to") or store ("from") of the low `width` bits of
        `register`, with the overlapping register that the move names."""
        pieces = self.slice_register(register, 0, width)
        for rule in self.moves:
            if end in rule and not ("to" in rule and "from" in rule) and rule["width"] >= width:
                for member in self.classes[rule[end]]["members"]:
                    if self.registers[member][0]["cell"] != pieces[0][0]:
                        continue
                    size = sum(stop - start for _, start, stop in pieces)
                    if self.slice_register(member, 0, size) == pieces:
                        return rule, member
        return None


class Allocator:
    """Allocates one function."""

    def __init__(self, target: Json, function: Json) -> None:
        self.target = Target(target, function)
        self.blocks: dict[str, Json] = {block["name"]: block for block in function["blocks"]}
        self.classes = {it["name"]: it["class"] for it in function.get("vars", [])}
        self.slots = {name: 128 * index for index, name in enumerate(self.classes)}
        # By block: the cells of the physical registers that are live on entry.
        self.live_in: dict[str, set[str]] = {name: set() for name in self.blocks}
        has_changed = True
        while has_changed:
            has_changed = False
            for name, block in reversed(self.blocks.items()):
                live = self.compute_live_cells(block)[0]
                has_changed |= live != self.live_in[name]
                self.live_in[name] = live

    def get_overwritten_cells(self, storages: Iterable[Json]) -> set[str]:
        """The cells of which a write or a clobber of `storages` keeps no bit."""
        return {
            cell
            for storage in storages
            for cell, start, end in self.target.list_pieces(storage)
            if storage.get("rest", "keeps") != "keeps"
            or end - start == self.target.cell_widths[cell]
        }

    def compute_live_cells(self, block: Json) -> list[set[str]]:
        """The live cells before each instruction of `block`, and after the last."""
        live: list[set[str]] = [set()]
        for edge in block.get("edges", []):
            defs = [{"register": name} for name in edge.get("defs", [])]
            live[0] |= self.live_in[edge["to"]] - self.get_overwritten_cells(defs)
        for inst in reversed(block["insts"]):
            physical = [it for it in inst.get("operands", []) if "register" in it]
            defs = [it for it in physical if is_def(it)]
            cells = live[-1] - self.get_overwritten_cells([*defs, *inst.get("clobbers", [])])
            used = (self.target.get_cells(it["register"]) for it in physical if not is_def(it))
            live.append(cells.union(*used))
        return live[::-1]

    def get_slot(self, operand: Json) -> Json:
        return {"slot": self.slots[operand["var"]] + operand.get("offset", 0) // 8}

    def get_spill_width(self, operand: Json) -> int:
        """The bits that a load or a store of `operand` moves. Those that a def zeroes count."""
        width: int = operand["width"]
        if is_def(operand) and operand.get("rest") == "zeroes":
            shape = self.target.classes[self.classes[operand["var"]]]
            offset = operand.get("offset", 0)
            pieces = self.target.slice_register(
                shape["members"][0], offset, shape["width"] - offset
            )
            return max(width, pieces[0][2] - pieces[0][1])
        return width

    def create_spill_move(self, operand: Json, register: str) -> Json | None:
        """The store of the def `operand` from `register`, or the load of the use into it."""
        end = "from" if is_def(operand) else "to"
        found = self.target.find_spill_move(end, register, self.get_spill_width(operand))
        if found is None:
            return None
        ends = [{"register": found[1]}, self.get_slot(operand)]
        operands = ends[::-1] if is_def(operand) else ends
        return {"action": "move", "rule": found[0]["name"], "operands": operands}

    def list_candidates(self, operand: Json) -> list[str]:
        """The registers that may hold `operand`, which is no physical register."""
        constraint = operand["constraint"]
        if isinstance(constraint, dict):
            ((kind, name),) = constraint.items()
            return [name] if kind == "fixed" else self.target.classes[name].get("order", [])
        if constraint == "memory":
            return []
        # The operand may be a part, so each register that overlaps its class is a candidate.
        order = self.target.classes[self.classes[operand["var"]]].get("order", [])
        cells = {cell for register in order for cell in self.target.get_cells(register)}
        aliases = (it for it in self.target.registers if self.target.get_cells(it) <= cells)
        return [*order, *aliases]

    def allocate_copy(self, to: Json, origin: Json, live: set[str]) -> list[Json]:
        """The moves for a copy, where the cells in `live` are not free."""
        if "var" not in origin and "register" not in origin:
            return []
        variables = [it for it in (origin, to) if "var" in it]
        if not variables:
            return [create_move(to["register"], origin["register"])]
        physical = [it["register"] for it in (origin, to) if "register" in it]
        if physical and (move := self.create_spill_move(variables[0], physical[0])):
            return [move]
        for scratch in self.list_candidates({**variables[-1], "constraint": "any"}):
            if self.target.get_cells(scratch) & live:
                continue
            read = (
                self.create_spill_move(origin, scratch)
                if "var" in origin
                else create_move(scratch, physical[0])
            )
            write = (
                self.create_spill_move(to, scratch)
                if "var" in to
                else create_move(physical[0], scratch)
            )
            if read and write:
                return [read, write]
        raise ValueError(f"no scratch register can copy {origin} to {to}")

    def allocate_inst(
        self, inst: Json, live_before: set[str], live_after: set[str]
    ) -> tuple[list[Json], list[Json]]:
        """The loads with the instruction itself, and the stores."""
        operands = inst.get("operands", [])
        if inst["kind"] == "undefine":
            return [], []
        if inst["kind"] == "copy":
            return self.allocate_copy(operands[0], operands[1], live_before | live_after), []
        # A tied def is allocated with its use.
        groups = {index: [it] for index, it in enumerate(operands) if "tied" not in it}
        for operand in operands:
            if "tied" in operand:
                groups[operand["tied"]].append(operand)
        # The cells that are taken while the uses are read, and while the defs are written.
        at_uses, at_defs = set(live_before), set(live_after)
        clobbers = (
            it for storage in inst.get("clobbers", []) for it in self.target.list_pieces(storage)
        )
        clobbered = {cell for cell, _, _ in clobbers}
        choices = {index: self.list_common_candidates(group) for index, group in groups.items()}
        locations: dict[int, Json] = {}
        loads: list[Json] = []
        stores: list[Json] = []
        for index in sorted(groups, key=lambda index: len(choices[index])):
            roles = {it["role"] for it in groups[index]}
            spans_both = bool(roles & {"late-use", "early-def"})
            taken = [at_uses] if spans_both or "use" in roles else []
            taken += [at_defs] if spans_both or "def" in roles else []
            blocked = set[str]().union(*taken, clobbered if spans_both else ())
            variables = [it for it in groups[index] if "var" in it]
            for register in choices[index]:
                if len(choices[index]) > 1 and self.target.get_cells(register) & blocked:
                    continue
                moves = [self.create_spill_move(it, register) for it in variables]
                if all(moves):
                    locations[index] = {"register": register}
                    for cells in taken:
                        cells |= self.target.get_cells(register)
                    for operand, move in zip(variables, filter(None, moves), strict=True):
                        (stores if is_def(operand) else loads).append(move)
                    break
            else:
                # A slot is the last resort. The validator refutes it if the operand accepts none.
                locations[index] = self.get_slot(variables[0]) if variables else {"slot": 0}
        step = {
            "opcode": inst["opcode"],
            "immediates": inst.get("immediates", ""),
            "operands": [locations[it.get("tied", index)] for index, it in enumerate(operands)],
        }
        return [*loads, step], stores

    def list_common_candidates(self, operands: list[Json]) -> list[str]:
        """The registers that may hold all of the tied `operands`."""
        if physical := [it["register"] for it in operands if "register" in it]:
            return physical[:1]
        first, *others = (self.list_candidates(it) for it in operands)
        return [it for it in first if all(it in other for other in others)]

    def allocate_edge(self, edge: Json) -> list[Json]:
        """Reads all arguments before it writes any parameter, by way of a second slot for each."""
        reads, writes = [], []
        live = self.live_in[edge["to"]]
        params = self.blocks[edge["to"]].get("params", [])
        for param, arg in zip(params, edge.get("args", []), strict=True):
            whole = {"width": self.target.classes[self.classes[param]]["width"]}
            first, second = {**whole, "var": param}, {**whole, "var": param, "offset": 512}
            reads += self.allocate_copy(
                {**second, "role": "def"}, {**whole, "var": arg, "role": "use"}, live
            )
            writes += self.allocate_copy({**first, "role": "def"}, {**second, "role": "use"}, live)
        return reads + writes

    def allocate_function(self) -> Json:
        blocks: dict[str, Json] = {name: {"name": name, "steps": []} for name in self.blocks}
        for name, block in self.blocks.items():
            live = self.compute_live_cells(block)
            stores: list[Json] = []
            for index, inst in enumerate(block["insts"]):
                blocks[name]["steps"] += stores
                steps, stores = self.allocate_inst(inst, live[index], live[index + 1])
                blocks[name]["steps"] += steps
            # The stores of the terminator's defs go on its edges.
            successors = blocks[name]["successors"] = []
            for index, edge in enumerate(block.get("edges", [])):
                successor, steps = edge["to"], stores + self.allocate_edge(edge)
                if edge.get("unsplittable"):
                    # This is right only if no other edge leads there.
                    blocks[successor]["steps"][:0] = steps
                elif steps:
                    successor = f"{name} edge {index}"
                    blocks[successor] = {
                        "name": successor,
                        "steps": steps,
                        "successors": [edge["to"]],
                    }
                successors.append(successor)
        return {"blocks": list(blocks.values())}


def is_def(operand: Json) -> bool:
    return operand["role"] in ("def", "early-def")


def create_move(to: str, origin: str) -> Json:
    """A move between two registers, by the widest rule that fits."""
    return {"action": "move", "operands": [{"register": to}, {"register": origin}]}


for line in sys.stdin:
    request = json.loads(line)
    allocator = Allocator(request["targets"][0], request["functions"][0])
    print(json.dumps(allocator.allocate_function()), flush=True)
