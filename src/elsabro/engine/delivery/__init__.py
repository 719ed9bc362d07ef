"""Getting an isolated run's work back to the user.

planning     deciding, when a run is created, where it works and where its work goes
to_checkout  merging the work into the checkout
to_branch    committing it to a git branch
copies       saving and naming what either of those would drop
undelivered  telling whether a run still has the only copy of some work
lifecycle    what a run does about those as it starts, waits, completes and stops

How far the work has got is kept beside the journal and not in it: a restore must not forget it,
and `pull` adds to it without owning the run. Each change is stored before it is made, so that
after a crash it is finished and not repeated.
"""
