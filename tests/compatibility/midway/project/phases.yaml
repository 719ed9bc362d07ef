nodes:
  - id: one
    type: phase
    nodes: [{id: first, type: agent, agent: writer, prompt: first log.txt}]
  - id: two
    type: phase
    nodes:
      - {id: second, type: agent, agent: writer, prompt: second log.txt}
      - {id: fine, type: approval}
  - {id: third, type: shell, run: sh call.sh third log.txt}
outputs: {changed: "{{ run.changedFiles }}"}
