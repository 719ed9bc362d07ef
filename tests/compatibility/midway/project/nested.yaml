nodes:
  - id: each
    type: foreach
    items: [a, b]
    nodes:
      - {id: part, type: flow, flow: part.yaml, with: {name: "{{ item }}"}}
  - {id: again, type: flow, flow: part.yaml, with: {name: c}}
outputs: {each: "{{ nodes.each.output }}", again: "{{ nodes.again.output }}"}
