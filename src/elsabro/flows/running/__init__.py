"""Running a flow file on the engine.

A resumed run is replayed from its top, and nothing that was settled is evaluated again:

- A leaf node that has settled gives its recorded outcome, whatever its text says now.
- A node that holds others is entered again, and each of its decisions (a condition, a route, its
  items) is read from the journal.
- Variables start as the journal left them, so a first evaluation sees the present.

`lists` moves from node to node, `nodes` takes one through its gates, and `leaves`, `blocks` and
`groups` do the work, under the guarded step. `asking`, `automatic` and `approvals` put its
questions. `frames` holds what templates read, and `visits` records what a node decides.
"""
