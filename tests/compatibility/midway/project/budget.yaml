config: {budget: {maxCalls: 2}}
nodes:
  - id: each
    type: foreach
    items: [a, b, c, d, e]
    maxConcurrent: 1
    nodes:
      - {id: read, type: agent, agent: reader, prompt: "read-{{ item }}"}
outputs: {each: "{{ nodes.each.output }}"}
