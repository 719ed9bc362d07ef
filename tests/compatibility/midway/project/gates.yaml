nodes:
  - {id: who, type: input, display: {fields: [{id: name, required: true}]}}
  - {id: draft, type: agent, agent: reader, prompt: draft flaky 1, onError: continue, retry: 1}
  - id: guarded
    type: shell
    run: [sh, call.sh, "guarded-{{ nodes.who.data.name }}", log.txt]
    interrupt:
      before: {type: confirmation}
      after: {type: checkpoint}
  - {id: risky, type: shell, riskScore: 0.9, run: sh call.sh risky log.txt}
  - {id: deploy, type: shell, destructive: true, run: sh call.sh deploy log.txt}
  - id: shaky
    type: shell
    run: sh call.sh shaky flaky 2
    interrupt: {on_error: {type: error_recovery}}
  - {id: last, type: shell, run: sh call.sh last log.txt}
outputs: {name: "{{ nodes.who.data.name }}", shaky: "{{ nodes.shaky.output.stdout }}"}
