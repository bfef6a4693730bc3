"""The table of the operations on whole arrays, which the IR form `Call` names."""

from __future__ import annotations

from chad.lang.ops import algebra

OPERATIONS = {operation.name: operation for operation in algebra.TABLE}
