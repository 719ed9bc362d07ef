"""The parts of the Python API. `elsabro.project` puts them together.

Running     `programs` finds what to run, and `driving` starts, resumes and cancels it; `collab`
            makes a run of a team
Elsewhere   `run_processes` gives a run a process of its own, whose `process_output` is logged;
            `redaction` keeps secrets out of what a process prints;
            `dispatch` hands it to workers, and `pulling` brings it back;
            `recovery` continues the runs that no process has
Steering    `interrupts`, `checkpoints` and `guards`; `revisions` tells that one has changed
Rehearsing  `dry_run` with `stubs`, which are a kind of `script`
Setting up  `init` and `doctor`; `definitions` lists agents and patterns
"""
