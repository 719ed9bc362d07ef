"""Workers: Temporal says when a run needs one, and the ordinary engine does the rest.

workflow     the one workflow, which knows nothing of flows
worker       its one activity, and the watch for signals that were lost
taking       claiming one run and driving it
run_process  doing that in a process of its own, for a run with `python_code`; a `channel` ties it
             to the worker, and `preload` prepares the fork server
workspaces   a run's files and git on this machine

The client's side is `api.dispatch`.
"""
