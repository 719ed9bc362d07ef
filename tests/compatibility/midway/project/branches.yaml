nodes:
  - {id: seed, type: shell, run: sh call.sh seed both.txt}
  - id: both
    type: parallel
    nodes:
      - {id: left, type: agent, agent: writer, prompt: left both.txt}
      - id: right
        type: phase
        nodes:
          - {id: own, type: agent, agent: writer, prompt: own right.txt}
          - {id: go, type: approval}
          - {id: clash, type: agent, agent: writer, prompt: right both.txt}
      - {id: after, type: agent, agent: writer, needs: [left, right], prompt: after both.txt}
outputs: {both: "{{ nodes.both.output }}"}
