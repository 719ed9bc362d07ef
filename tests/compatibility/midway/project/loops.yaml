nodes:
  - {id: start, type: set, values: {total: 0}}
  - id: outer
    type: loop
    maxIterations: 5
    until: total >= 6
    nodes:
      - {id: add, type: set, values: {total: "{{ total + iteration }}", pass: "{{ iteration }}"}}
      - id: inner
        type: loop
        maxIterations: 2
        nodes:
          - {id: work, type: shell, run: [sh, call.sh, "work-{{ pass }}-{{ iteration }}", log.txt]}
      - {id: odd, type: shell, condition: pass % 2 == 1, run: [sh, call.sh, "odd-{{ pass }}"]}
outputs: {total: "{{ total }}", last: "{{ nodes.work.output.stdout }}"}
