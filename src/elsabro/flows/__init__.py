"""What a run runs: a flow file or a Python function.

A function  `functions`
A file      `files` is the way in. `finding` locates it, `loading` reads it by the `schema` and
            `checks` it, and `running` runs the `body` that comes of that, with its `inputs`
For tools   `outline` draws a file, and `editor_schema` describes one
"""
