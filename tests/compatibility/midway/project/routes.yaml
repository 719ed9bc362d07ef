nodes:
  - {id: build, type: shell, run: sh call.sh build flaky 3, onError: mend, next: choose}
  - {id: mend, type: shell, run: sh call.sh mend flaky 1, check: false, next: build}
  - id: choose
    type: decision
    options: [{id: ship, next: stubborn}, {id: drop, next: end}]
  - id: stubborn
    type: loop
    maxIterations: 2
    until: nodes.try.output.exitCode == 0
    nodes:
      - {id: try, type: shell, run: sh call.sh try flaky 3, check: false}
outputs: {built: "{{ nodes.build.output.stdout }}", tried: "{{ nodes.try.output.stdout }}"}
