nodes:
  - id: each
    type: foreach
    items: [a, b, c, d]
    maxConcurrent: 2
    policy: continue_all
    nodes:
      - {id: name, type: set, values: {file: "{{ item }}.txt"}}
      - {id: write, type: agent, agent: writer, prompt: "write-{{ item }} {{ file }}"}
      - {id: check, type: shell, run: [sh, call.sh, "check-{{ item }}", "{{ 'fail' if item == 'd' else file }}"]}
outputs: {each: "{{ nodes.each.output }}", changed: "{{ run.changedFiles }}"}
