"""The engine: it runs async code so that it can be run again without repeating what it did.

Read it in this order:

    journal    events on their way to the disk
    scope      where in its run a piece of code stands, which gives each step its key
    steps      `record`, the one way to do something durably, and `Container`
    run        a run while this process owns it
    runtime    creating and claiming runs, and hearing from other processes
    driver     a run from its start to its next stop

Everything else is built on those:

    work       `commands`, agent `calls`, `groups` and `phases`; `limits` and `failures` end them
    people     `questions` and `gates` ask, `parking` waits, `notify` tells, `mail` hears; `secrets`
    files      `files`, `writes`, `checkpoints` and `isolation`
    outside    `reading` a run that another owns, and the `test_double` of a test or a dry run
"""
