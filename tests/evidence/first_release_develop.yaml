name: develop
description: Plan, build, test and review one change.

inputs:
  task: {type: string, minLength: 1}
  test: {type: string, default: "make check"}

nodes:
  - id: planning
    type: phase
    nodes:
      - id: plan
        type: agent
        agent: elsabro-planner
        prompt: |
          Split this change into independent pieces of work: {{ inputs.task }}
        output:
          type: object
          required: [tasks]
          properties:
            tasks: {type: array, minItems: 1, items: {type: string}}
      - id: agree
        type: approval
        display:
          title: Build this plan?
          data: {tasks: "{{ nodes.plan.output.tasks }}"}

  - id: build
    type: foreach
    items: "{{ nodes.plan.output.tasks }}"
    nodes:
      - id: implement
        type: agent
        agent: elsabro-executor
        prompt: |
          The goal: {{ inputs.task }}
          Your piece: {{ item }}

  - id: green
    type: loop
    until: nodes.test.output.exitCode == 0
    maxIterations: 4  # one test run and three fixes; then a person is asked
    nodes:
      - id: fix
        type: agent
        condition: iteration > 1
        agent: elsabro-executor
        prompt: |
          The tests exited with {{ nodes.test.output.exitCode }}. Fix the cause.
          {{ nodes.test.output.stdout }}
          {{ nodes.test.output.stderr }}
      - id: test
        type: shell
        run: [sh, -c, "{{ inputs.test }}"]
        check: false

  - id: review
    type: collab
    pattern: consensus
    task: |
      The goal: {{ inputs.task }}
      Do the changes to these files meet it, correctly and completely? {{ run.changedFiles }}
    check: false
    config:
      choices: [approve, reject]
      voters: {count: 3, agentType: elsabro-qa}

  - id: accept
    type: approval
    display:
      title: Accept the change?
      files: "{{ run.changedFiles }}"
      data: {votes: "{{ nodes.review.output.metrics.votes }}"}
    options:
      - {id: approve, label: Accept}
      - {id: reject, label: Stop here}

outputs:
  review: "{{ nodes.review.output.result }}"
