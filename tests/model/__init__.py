"""A model-based test of the whole engine, through its public interface alone.

A scenario is a flow, a place to run it, and a list of things that a person does. Each action runs
in a process of its own, which may be killed. After each one, every invariant is checked.

| File | Holds | To extend it |
|---|---|---|
| `nodes` | Node types, each as a file's node, as Python and as a model | Subclass `Node` |
| `actions` | What a person does | Subclass `Action` |
| `invariants` | What must hold after every action | Write a function under `@invariant` |
| `scenarios` | Random ones, every checkpoint restored, every commit crashed | |
| `regressions` | Faults that have been found, as short scripts | Write a function under `@script` |
| `world` | One scenario's project, and the model of what has happened in it | |
| `flows`, `effects` | Generating and writing flows; the calls that they make | |
| `processes`, `observation` | Running and killing an action; reading what it left | |

`PYTHONPATH=tests python -m model --help` shows how to run it, and `make kills` runs it at length.
"""
