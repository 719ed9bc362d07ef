"""Folders as trees in the store. All of it blocks, so the engine calls it in threads.

Storing     `objects` stores bytes by their digest, and `trees` makes folders of them
Snapshots   `scan` makes one by a `walk`, with `stamps` and its `memory` of the last
Covering    `rules` say which paths count, from `ignore`, `repository` and `gitconfig`
Watching    `watch` tells a scan which folders it may skip, from `inotify`
Comparing   `patches` shows what `compare` finds, `work` tells a step's edits from the rest, and
            `merge` joins two lines of work
Guarding    `ignored` finds the files that a command would delete and no snapshot holds
Writing     `plan` says what a restore may change, and `write` changes it
Workspaces  `sites` is where they lie; each has its own `git` and `dependencies`, and may come to
            hold `unversioned` files
"""
