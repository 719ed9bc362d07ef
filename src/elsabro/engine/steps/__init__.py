"""The steps that both kinds of flow take, and what guards them.

guarded    confirmation, recovery and retries around a node's work
gates      the questions that the engine asks by itself
commands   shell commands and Python functions
writes     the snapshots around a call that may write files
limits     time limits
phases     named stretches of a run
"""
