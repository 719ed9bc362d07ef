description: Develop one feature under this project's own rules. Run it with --branch.

inputs:
  task: {type: string}
  test: {type: string, default: "", description: The test command. By default `checks.test`}

nodes:
  - id: change
    type: flow
    flow: develop  # a rejection in there ends this run too
    with:
      task: |
        {{ inputs.task }}

        Bring the documentation up to date too, and the changelog if there is one.
      test: "{{ inputs.test }}"

outputs:
  review: "{{ nodes.change.output.review }}"
