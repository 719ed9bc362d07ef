"""What can be known to be wrong with a flow before it runs.

structure     ids, routes, needs and questions
names         what templates and conditions read
declarations  schemas, and the arguments of sub-flows, functions and commands
agents        the agents that are named
settings      the flow's own, over the project's

Each looks at `sites`: the nodes, with where they stand. They also run on a flow whose shape was
wrong, in which empty text stands for what was missing.
"""
