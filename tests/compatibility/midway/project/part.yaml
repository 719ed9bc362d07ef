inputs: {name: {type: string}}
nodes:
  - {id: first, type: agent, agent: writer, prompt: "first-{{ inputs.name }} {{ inputs.name }}.txt"}
  - {id: note, type: python, call: "flows.py:note", with: {name: "note-{{ inputs.name }}"}}
  - {id: fine, type: approval}
  - {id: second, type: shell, run: [sh, call.sh, "second-{{ inputs.name }}", "{{ inputs.name }}.txt"]}
outputs: {said: "{{ nodes.first.output }}", noted: "{{ nodes.note.output }}"}
