"""Workspaces: the folders in which runs, their parallel branches and reading agents work.

stored     what the journal and the disk say of one, for those who do not own its run
building   putting one on the disk, and taking it off again
keeping    saving the files in one that are no part of the result
workspace  one that a run works in, rebuilt whenever the disk does not have it
branches   one for a parallel branch, and a throwaway one for a reading agent
merging    putting its work into the folder that it came from
conflicts  asking a person where that cannot be done

The journal is the truth and the folder a cache. The journal has the tree that a workspace began
with, and the tree and the git work that each step left, so it can be rebuilt on any machine.
These modules are imported when a run first needs a workspace.
"""
