"""Agents: who they are, and how to call one.

registry   finds an agent by name and fills in its keys; `files` reads the Markdown ones
protocol   what the engine and a back end say to each other
backends   one file a back end
text       prompts and replies as text
prices     what tokens cost
failures   what a provider's refusal means

`wire`, `conversations` and `programs` are what some back ends share. `access` is what a known
program needs of its sandbox, and `claude_folders` says where Claude Code keeps its state.
"""
