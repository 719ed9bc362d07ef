name: tidy
description: An agent does one task, the tests check it, and a person decides.

inputs:
  task: {type: string}

nodes:
  - id: work
    type: agent
    agent: scripted
    prompt: Do this task.
    inputs: {task: "{{ inputs.task }}"}

  - id: test
    type: verify
    refactoring: true

  - id: accept
    type: approval
    display:
      title: Keep this change?
      content: "{{ nodes.work.output }}"
