"""The morning after a night: sending tasks back, and landing the ones that were kept.

entry          the two operations, and the lock that they share
kept           which tasks are to land, and what each one's change is
combining      one commit for each task, and the search for a task that breaks the others
trying         the user's commit hooks and the checks, in a run that is deleted afterwards
landing        `land`: moving the base branch, so that a kill loses and repeats nothing
pull_requests  `land --pr`
revising       `revise`, which first moves a task onto its base branch as that is now
"""
