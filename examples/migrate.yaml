description: Make one change in every file that matches a pattern, with an agent for each file.

inputs:
  change: {type: string}
  pattern: {type: string, description: "For `git grep -E`: what no file may hold afterwards"}
  paths: {type: string, default: ., description: "Where to look, such as *.py"}
  test: {type: string, default: "", description: The test command. By default `checks.test`}

nodes:
  - {id: baseline, type: verify, baseline: true, test: "{{ inputs.test }}"}

  - id: find
    type: shell
    env: {PATTERN: "{{ inputs.pattern }}", PATHS: "{{ inputs.paths }}"}
    run: git grep -lzIE -e "$PATTERN" -- "$PATHS" || { echo "No file matches." >&2; exit 1; }
    timeout: 10m

  - id: migrate
    type: foreach
    items: "{{ nodes.find.output.stdout.split('\0')[:-1] }}"
    nodes:
      - id: edit
        type: agent
        agent: elsabro-quick-dev
        prompt: |
          Make this change in {{ item }}, and in no other file: {{ inputs.change }}
          Afterwards no line of it may match the regular expression {{ inputs.pattern }}
        mustPass:  # the lines that still match go back to the agent
          env: {PATTERN: "{{ inputs.pattern }}", FILE: "{{ item }}"}
          run: 'grep -HnE -e "$PATTERN" -- "$FILE"; test $? = 1'
        onError: discard  # this file stays as it was, and the others go on

  - {id: test, type: verify, test: "{{ inputs.test }}", refactoring: true}

  - id: accept
    type: approval
    timeout: 0
    display:
      title: Keep these changes?
      files: "{{ run.changedFiles }}"
      data:
        verdict: "{{ nodes.test.output.verdict }}"
        flags: "{{ nodes.test.output.flags }}"
        not done: "{{ run.incomplete }}"
    options:
      - {id: approve, recommended: "{{ nodes.test.output.verdict == 'verified' }}"}
      - {id: reject, recommended: "{{ nodes.test.output.verdict == 'failed' }}"}

outputs:
  changed: "{{ run.changedFiles | length }}"
  left: "{{ run.incomplete | selectattr('node', 'eq', 'migrate') | map(attribute='item') | list }}"
