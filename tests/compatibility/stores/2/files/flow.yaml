agents:
  writer: {command: [sh, call.sh, write], protocol: text}
  voter: {command: [sh, call.sh, vote], protocol: text, access: read}
nodes:
  - id: who
    type: input
    display: {fields: [{id: name, required: true}]}
  - id: build
    type: phase
    nodes:
      - id: each
        type: foreach
        items: [a, b]
        nodes:
          - {id: write, type: agent, agent: writer, prompt: "{{ item }}"}
  - id: vote
    type: collab
    pattern: consensus
    task: Ship it?
    config: {choices: [ship, wait], voters: {agentType: voter, count: 3}}
  - {id: accept, type: approval, timeout: 0, display: {files: "{{ run.changedFiles }}"}}
  - {id: ship, type: shell, run: sh call.sh ship}
outputs:
  name: "{{ nodes.who.data.name }}"
  wrote: "{{ nodes.each.output }}"
  agreed: "{{ nodes.vote.output.success }}"
