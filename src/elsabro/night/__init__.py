"""The night: a list of tasks in the evening, and a report, a review and merged work in the morning.

A task is an ordinary run. `store.tasks` says which runs are tasks, and in what order.
"""
