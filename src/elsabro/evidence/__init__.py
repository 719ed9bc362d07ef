"""Evidence that a change is done: the project's checks, run in clean copies, and a verdict.

gathering        the four parts of `verify`, in order
host             all that this package asks of the engine
parts            one part: some checks on one set of files
dependencies     where the checks get the user's dependencies from
commands         running one check, and keeping its output
slots            how many checks run at once
detection        finding a project's test and install commands
results          reading per-test results
changes          telling tests, settings, docs and code apart
runner_settings  the keys about tests in files that also hold other things
comments         telling an edit of a program from one of its comments
definitions      finding a test's source text
comparison       what became of each test
inspection       what reading the changed files shows
judging          the verdict and its flags

These modules are imported when a run first needs one.
"""
