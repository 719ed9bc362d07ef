"""The table of commands: where each is defined, and its summary and group in `--help`."""

GROUPS = {
    "Every day": {
        "night": ("night:night", "Work through a list of tasks, each on a branch of its own."),
        "report": ("night:report", "Show how the night went, and what waits for you."),
        "review": ("morning:review", "Go through the waiting tasks: keep, send back or drop."),
        "revise": ("morning:revise", "Send a task back, on top of today's base branch."),
        "land": ("morning:land", "Test the kept tasks together, and merge them."),
    },
    "Getting started": {
        "demo": ("demo:demo", "See the main job done, with no key and no set-up."),
        "init": ("setup:init", "Find this project's checks, and write them to .planning/."),
        "doctor": ("setup:doctor", "Check that this machine and project are ready."),
    },
    "Single runs": {
        "run": ("start:run", "Start a run."),
        "status": ("runs:status", "Show where a run stands, and what to type next."),
        "runs": ("runs:runs", "List runs, newest first."),
        "logs": ("runs:logs", "Print a run's events."),
        "diff": ("changes:diff", "Show what a run has changed, as a patch."),
        "pull": ("changes:pull", "Merge a run's work into your checkout, or make a branch of it."),
        "interrupt": ("interrupt:interrupt", "List and answer questions."),
        "tell": ("talking:tell", "Say something to a run's agents."),
        "attach": ("talking:attach", "Open an agent's conversation in its own program."),
        "resume": ("start:resume", "Go on with a run."),
        "resume-work": ("start:resume", "Another name for resume."),
        "cancel": ("runs:cancel", "End a run; its work is kept."),
        "checkpoint": ("checkpoint:checkpoint", "Save, compare and restore state and files."),
    },
    "Flows and agents": {
        "validate": ("flows:validate", "Check a flow without running it."),
        "graph": ("flows:graph", "Draw a flow as Mermaid."),
        "schema": ("flows:schema", "Print the JSON Schema of flow files, for editors."),
        "agents": ("setup:agents", "List the agents that flows can name."),
        "collab": ("collab:collab", "Have a team of agents work on a task."),
    },
    "When agents fail": {
        "circuit": ("guards:circuit", "Show and reset circuit breakers."),
        "bulkhead": ("guards:bulkhead", "Show slots and queues."),
        "fallback": ("guards:fallback", "Show how often fallbacks were used."),
    },
    "Other ways in": {
        "serve": ("serve:serve", "Serve the page on this machine."),
        "mcp": ("mcp:mcp", "Serve these operations to an MCP client."),
        "plugin": ("plugin:plugin_group", "Find or install the Claude Code plugin."),
        "worker": ("cluster:worker", "Take runs from a cluster."),
        "completion": ("setup:completion", "Print a script for shell completion."),
    },
}
COMMANDS = {name: entry for group in GROUPS.values() for name, entry in group.items()}
