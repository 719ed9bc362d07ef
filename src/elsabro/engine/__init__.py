"""The engine: it gives the durable kernel files to work on, and the steps that flows are made of.

Its parts, from the top down. Each imports only those beneath it.

    driver, opening   a run from its creation or claim to its next stop
    expiry            deleting old runs, unless they have the only copy of some work
    delivery          getting an isolated run's work to the checkout or a git branch
    groups            branches that run at once, within the `slots` of their limit
    agent_steps       an agent node: its conversation, and the check that it must pass
    merging           merging a workspace into its parent, and asking about conflicts
    calls             the pipeline of an agent call
    steps             the guarded step, gates, commands and time limits
    workspaces        building the folders that runs and branches work in
    questions         what surrounds a question; `notify` announces it
    checkpoints       taking checkpoints, and trimming them
    snapshots         the current scope's files, as trees
    excerpts          long texts, cut short and kept in a file
    scope, run        the kernel's types, extended by the engine's
    runtime           what the runs of one process share, such as a `test_double`
    files             folders on the disk, and the storage of their snapshots
"""
